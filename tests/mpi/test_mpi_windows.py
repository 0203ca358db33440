"""One-sided communication."""

import pytest

from marks import assert_lines

PROGRAM = "windows.c"


@pytest.mark.parametrize(
    ("case", "code", "says"),
    [
        ("no_epoch", "mpi.invalid-argument", "epoch"),
        ("beyond", "mpi.invalid-argument", "16 bytes"),
        ("both_put", "mpi.race", "bytes 8 to 11 of the window of rank 0"),
        ("local_store", "mpi.race", "bytes 4 to 7 of the window of rank 1"),
        ("wrong_flush", "mpi.buffer-in-use", "changed before MPI_Win_unlock_all"),
        ("early_read", "mpi.buffer-in-use", "read before MPI_Win_fence"),
    ],
)
def test_a_faulty_access_is_found(built, case, code, says):
    cell = built.run(f"%run -n 2 windows {case}")
    finding = cell.finding(code)
    assert cell.codes == [code] and finding["severity"] == "error" and says in finding["message"]
    assert_lines(built, finding, "windows.c", case)


@pytest.mark.parametrize(
    ("case", "severity"), [("freed_in_use", "error"), ("freed_first", "warning")]
)
def test_freeing_a_windows_memory_is_an_error_only_if_it_is_used_again(built, case, severity):
    finding = built.run(f"%run -n 2 windows {case}").finding("mpi.buffer-in-use")
    assert (finding["severity"], finding["line"]) == (severity, built.line("windows.c", "@made"))


@pytest.mark.parametrize("options", ["", "--strict"])
def test_ordered_accesses_pass_under_each_kind_of_epoch(built, options):
    cell = built.run(f"%run -n 2 {options} windows right")
    assert (cell.codes, cell.report["exit_codes"]) == ([], {"0": 0, "1": 0}), cell.text
    assert "unchecked" not in cell.report


def test_a_build_without_history_says_that_its_stores_went_unchecked(built, mpi):
    built.run(f"%build windows.c -o fast --release --mpi {mpi}")
    cell = built.run("%run -n 2 fast local_store")
    assert cell.codes == [] and "loads and stores were not compared" in cell.text
