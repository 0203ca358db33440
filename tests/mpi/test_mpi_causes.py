"""The likeliest cause of an MPI fault comes first, once."""

import pytest

from harness import MPIS

TAGS = """\
#include <mpi.h>
int main(void) {
  int rank, out = 0, in;
  MPI_Init(0, 0);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int round = 0; round < 6; round++) {
    int tag = rank == 0 && round == 3 ? 12 : 10;
    MPI_Send(&out, 1, MPI_INT, !rank, tag, MPI_COMM_WORLD); // wrong
    MPI_Send(&out, 1, MPI_INT, !rank, 11, MPI_COMM_WORLD);
    MPI_Recv(&in, 1, MPI_INT, !rank, 10, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Recv(&in, 1, MPI_INT, !rank, 11, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  MPI_Finalize();
}
"""
SKIPS = """\
#include <mpi.h>
int main(void) {
  int rank, out = 0, in;
  MPI_Init(0, 0);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank != 3)
    for (int way = 1; way <= 4; way += 3)
      MPI_Sendrecv(&out, 1, MPI_INT, (rank + way) % 5, 0, &in, 1, MPI_INT, (rank + 5 - way) % 5, 0,
                   MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
}
"""
SECTIONS = """\
program sections
  use mpi
  integer :: rank, error, requests(2)
  real(8), allocatable :: grid(:, :)
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  allocate(grid(9, 9), source=1d0)
  call MPI_Irecv(grid(:, 1), 9, MPI_REAL8, 1 - rank, 0, MPI_COMM_WORLD, requests(1), error)
  call MPI_Isend(grid(SENT), 8, MPI_REAL8, 1 - rank, 0, MPI_COMM_WORLD, requests(2), error)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
  call MPI_Finalize(error)
end program
"""


def test_the_nearest_miss_is_the_first_unmatched_send(kernel):
    kernel.write("tags.c", TAGS)
    cell = kernel.execute("%build tags.c\n%run -n 2 ./tags")
    wrong = kernel.line("tags.c", "// wrong")
    assert f"sent it tag 12 at tags.c:{wrong}" in cell.finding("mpi.deadlock")["message"]


def test_a_deadlock_leads_with_the_rank_in_another_call(kernel):
    kernel.write("skips.c", SKIPS)
    found = kernel.execute("%build skips.c\n%run -n 5 ./skips").finding("mpi.deadlock")
    assert found["symptom"].startswith("Rank 3 waits in MPI_Barrier")
    assert found["line"] == kernel.line("skips.c", "MPI_Barrier")


@pytest.mark.parametrize("mpi", MPIS)
@pytest.mark.parametrize(("sent", "lines"), [("2:9, 2", []), ("2, 2:9", [9])])
def test_a_section_with_gaps_is_a_temporary(kernel, mpi, sent, lines):
    kernel.write("sections.f90", SECTIONS.replace("SENT", sent))
    cell = kernel.execute(f"%build sections.f90 --mpi {mpi}\n%run -n 2 ./sections")
    found = [(finding["code"], finding["line"]) for finding in cell.report["findings"]]
    assert found == [("mpi.temporary", line) for line in lines]
