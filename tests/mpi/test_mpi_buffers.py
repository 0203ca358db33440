"""Buffers and handles, and hangs in polls and files."""

import pytest

from marks import assert_lines

PROGRAM = "buffers.c"
FORTRAN = """\
subroutine total(x)
  include 'mpif.h'
  real(8) :: x
  call MPI_Bcast(x, 1, MPI_REAL8, 0, &
                 MPI_COMM_WORLD LAST)
end subroutine
program kinds
  use mpi
  real(8), allocatable :: field(:)
  call MPI_Init(ierror)
  allocate(field(8), source=1d0)
  call MPI_Bcast(field, 8, KIND, 0, MPI_COMM_WORLD, ierror)
  call total(field(1))
  call MPI_Finalize(ierror)
end program
"""


@pytest.mark.parametrize(
    ("case", "code", "says"),
    [
        ("short_block", "mpi.invalid-argument", "512 bytes"),
        ("touched", "mpi.buffer-in-use", "was read before MPI_Wait"),
        ("parts_overlap", "mpi.invalid-argument", "overlap"),
        ("parts_overrun", "mpi.invalid-argument", "`few`"),
        ("neighbours", "mpi.invalid-argument", "`wrong` holds `float`"),
        ("types", "mpi.leak", "100 datatypes"),
    ],
)
def test_a_misused_buffer_or_handle_is_found(built, case, code, says):
    finding = built.run(f"%run -n 2 buffers {case}").finding(code)
    assert says in finding["message"]
    assert_lines(built, finding, "buffers.c", case)


def test_their_look_alikes_pass(built):
    cell = built.run("%run -n 2 buffers right")
    assert (cell.codes, cell.report["exit_codes"]) == ([], {"0": 0, "1": 0}), cell.text


@pytest.mark.parametrize(
    ("kind", "last", "found"),
    [
        ("MPI_REAL8", ", ierror", []),
        ("MPI_REAL", ", ierror", [(12, "`field` holds")]),
        ("MPI_REAL8", "", [(4, "`ierror`")]),
    ],
)
def test_fortran_calls_are_held_against_their_source(built, mpi, kind, last, found):
    built.write("kinds.f90", FORTRAN.replace("KIND", kind).replace(" LAST", last))
    findings = built.run(f"%build kinds.f90 --mpi {mpi}\n%run -n 2 kinds").report["findings"]
    findings = [it for it in findings if it["code"] != "crash.signal" or not found]
    for finding, (line, says) in zip(findings, found, strict=True):
        assert finding["line"] == line and says in finding["message"]


def test_a_loop_that_polls_for_ever_is_a_likely_deadlock(built):
    cell = built.run("%run -n 2 buffers polls")
    finding = cell.finding("mpi.deadlock")
    assert (finding["severity"], finding["likely"]) == ("warning", True)
    assert "that its peer has not sent" in finding["message"]
    assert_lines(built, finding, "buffers.c", "polls")


def test_a_job_goes_on_after_a_likely_deadlock(built):
    assert built.run("%run -n 2 buffers patient").finding("mpi.deadlock")["likely"]
    built.write("go", "")
    cell = built.run("%continue")
    assert (cell.codes, cell.report["exit_codes"]) == ([], {"0": 0, "1": 0})


def test_a_skipped_collective_on_a_file_is_a_proven_deadlock(built):
    finding = built.run("%run -n 2 buffers file").finding("mpi.deadlock")
    waits = f"MPI_File_set_size at buffers.c:{built.line('buffers.c', '@file')} for rank 1"
    assert finding["severity"] == "error" and waits in finding["message"]


def test_the_barrier_of_strict_mode_does_not_pair_with_the_programs(built):
    cell = built.run("%run -n 2 --strict buffers unpaired")
    assert "mpi.mismatch" in cell.codes and "passed" not in cell.stdout
