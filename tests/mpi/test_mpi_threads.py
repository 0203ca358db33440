"""Ranks with threads: the thread level, calls at once, and hangs."""

import pytest

from marks import assert_lines

PROGRAM = "teams.c -fopenmp"


@pytest.mark.parametrize(
    ("case", "code", "says"),
    [
        ("single_level", "mpi.thread", "MPI_Init means MPI_THREAD_SINGLE"),
        ("funneled_any", "mpi.thread", "under MPI_THREAD_FUNNELED"),
        ("serialized_at_once", "mpi.thread", "under MPI_THREAD_SERIALIZED"),
        ("threads_collective", "mpi.thread", "on the same communicator"),
        ("threads_request", "mpi.thread", "with the same request"),
        ("funneled_early", "mpi.buffer-in-use", "Another thread changed the send buffer"),
    ],
)
def test_a_call_that_the_threads_may_not_make_is_found(built, case, code, says):
    # The threads must really meet, which a busy machine can prevent.
    runs = (built.run(f"%run -n 2 --timeout 15 teams {case}") for _ in range(5))
    first = next(cell for cell in runs if cell.codes).report["findings"][0]
    assert (first["code"], first["severity"]) == (code, "error") and says in first["message"]
    assert_lines(built, first, "teams.c", case)


@pytest.mark.parametrize(
    ("case", "severity"),
    [
        ("threads_all_wait", "error"),
        ("threads_one_waits", "warning"),
        ("threads_beside_a_driver", "warning"),
    ],
)
def test_a_hang_is_proven_only_if_every_thread_is_in_mpi(built, case, severity):
    finding = built.run(f"%run -n 2 teams {case}").finding("mpi.deadlock")
    assert (finding["severity"], finding.get("likely", False)) == (severity, severity == "warning")
    assert_lines(built, finding, "teams.c", case)


@pytest.mark.parametrize("case", ["funneled_right", "serialized_right", "threads_right"])
def test_threads_that_keep_to_their_level_pass(built, case):
    cell = built.run(f"%run -n 2 teams {case}")
    assert (cell.codes, cell.report["exit_codes"]) == ([], {"0": 0, "1": 0}), cell.text
