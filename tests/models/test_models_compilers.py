"""flang as the Fortran, and an MPI with the standard's own interface."""

import pytest

from harness import MPIS, ROOT
from testbed import skip_loudly

SOURCE = """program strips
  use mpi
  implicit none
  integer :: rank, error, i, j
  real(8), allocatable :: u(:, :)
  real :: narrow(3) = [1.5, 2.5, 3.5]
  integer(8) :: wide(2) = [2_8**40, 7_8]
  call mpi_init(error)
  call mpi_comm_rank(mpi_comm_world, rank, error)
  allocate (u(5, 4 * rank + 1:4 * rank + 4))
  do j = lbound(u, 2), ubound(u, 2)
    do i = 1, 5
      u(i, j) = 10 * j + i + 0.25d0
    end do
  end do
  call mpi_recv(u, 1, mpi_double_precision, 1 - rank, 0, mpi_comm_world, mpi_status_ignore, error)
  print *, narrow, wide
  call mpi_finalize(error)
end
"""
STANDARD = ROOT / "target" / "mpi-abi"


@pytest.mark.parametrize(
    ("flang", "mpi"), list(zip(["flang-new-19", "flang-22"], MPIS, strict=True))
)
def test_flang_builds_and_its_programs_are_checked_debugged_and_viewed(kernel, flang, mpi):
    kernel.write("strips.f90", SOURCE)
    built = kernel.run(f"%env HALOSCOPE_FC={flang}\n%build strips.f90 --mpi {mpi}")
    assert "Only gfortran gives Fortran a history" in built.text
    assert kernel.run("%run -n 2 ./strips").finding("mpi.deadlock")["line"] == 16
    kernel.run("%debug -n 2 ./strips\n%break strips.f90:16\n%continue")
    assert kernel.run("%print rank").report["values"] == {"0": "0", "1": "1"}
    assert kernel.run("%print --ranks 1 u(2,5)").report["values"] == {"1": "52.25"}
    for name, most in [("u", 85.25), ("narrow", 3.5), ("wide", 2**40)]:
        assert kernel.run(f"%view {name}").report["max"]["value"] == most, name

    kernel.write("bad.f90", "implicit none\nx = 1\nend\n")
    assert "bad.f90:2" in kernel.error("%build bad.f90")


def test_calls_through_the_standard_interface_are_checked(kernel):
    if not STANDARD.is_dir():
        skip_loudly("setup/optional/mpi-abi.sh has not been run")
    kernel.copy("cluster/strips.c")
    kernel.run(f"!{STANDARD}/bin/mpicc_abi -g strips.c -o strips")
    assert "libmpi_abi.so.1" in kernel.run("!ldd strips").stdout
    cell = kernel.run("%run -n 4 ./strips")
    assert "world of 4" in cell.stdout and cell.codes == [] and "unchecked" not in cell.report
    assert kernel.run("%run -n 4 ./strips deadlock").finding("mpi.deadlock")["file"] == "strips.c"
