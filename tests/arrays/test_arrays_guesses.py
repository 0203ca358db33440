"""A guess about an array is held against what can be known."""

import numpy as np
import pytest

from arrays import stop_at

GRID = "%grid --cells 4,4 --origin 0,bottom"
FIELD = np.add.outer(10.0 * np.arange(8), np.arange(4))


def saved(kernel, arguments):
    kernel.run(f"%view {arguments} --save out.npy")
    return np.load(kernel.folder / "out.npy")


def stop_in(kernel, name, source, ranks=1, build=None):
    kernel.write(name, source)
    kernel.run(build or f"%build {name}")
    line = kernel.line(name, "look")
    kernel.run(f"%debug -n {ranks} ./{name.split('.')[0]}\n%break {name}:{line}\n%continue")


def test_an_allocation_that_contradicts_the_grid_is_refused_with_the_remedy(kernel):
    stop_at(kernel, "layouts.c", "// filled", 2)
    kernel.run(GRID)
    assert "--ghost" in kernel.error("%view plain")
    kernel.run(f"{GRID} --ghost 1")
    for magic in ["%view padded", "%halo padded", "%invariant sum(padded) > 0"]:
        assert "--shape" in kernel.error(magic)
    assert kernel.run("%halo padded --shape 8,6").codes == []
    for array in ["plain", "padded --shape 8,6", "rows", "&rows[-1][-1]"]:
        np.testing.assert_array_equal(saved(kernel, array), FIELD)
    assert kernel.run("%halo rows").codes == []


def test_an_array_of_another_shape_is_shown_as_it_is(kernel):
    stop_at(kernel, "layouts.c", "// filled", 2)
    kernel.run(f"{GRID} --ghost 1")
    assert list(saved(kernel, "line --ranks 0")) == [7, 8, 9]
    assert "shown as it is" in kernel.run("%view line").text


def test_flangs_kinds_are_the_debuggers(kernel):
    source = """\
program kinds
  real(8) :: wide(3)
  real(4) :: narrow(2)
  integer(8) :: big(2)
  wide = [0.25d0, 5d0, 1d300]
  narrow = [0.5, 2.0]
  big = [1_8, 2_8**40]
  print *, wide(1), narrow(1), big(1) ! look
end program
"""
    stop_in(kernel, "kinds.f90", source, build="!flang-new-19 -g kinds.f90 -o kinds")
    assert list(saved(kernel, "wide")) == [0.25, 5, 1e300]
    assert list(saved(kernel, "narrow")) == [0.5, 2]
    assert list(saved(kernel, "big")) == [1, 2**40]


def test_a_mapped_array_is_the_devices_copy(kernel):
    source = """\
#include <mpi.h>
int main(void) {
  int rank;
  MPI_Init(0, 0);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  double heat[6] = {0};
#pragma omp target data map(to: heat)
  {
#pragma omp target
    for (int i = 1; i <= 4; i++) heat[i] = 4 * rank + i;
    MPI_Barrier(MPI_COMM_WORLD); // look
  }
  MPI_Finalize();
}
"""
    stop_in(kernel, "mapped.c", source, 2)
    cell = kernel.run("%grid --cells 4 --origin 4*rank --ghost 1\n%halo heat")
    assert cell.codes == ["halo.mismatch"] * 2 and "the device's copy" in cell.text
    assert list(saved(kernel, "heat")) == list(range(1, 9))
    assert list(saved(kernel, "on_host(heat)")) == [0] * 8


@pytest.mark.parametrize(("wrong", "codes"), [(0, []), (1, ["halo.mismatch"])])
def test_layers_left_out_on_every_side_are_one_warning_and_hide_no_error(kernel, wrong, codes):
    source = f"""\
#include <mpi.h>
int main(void) {{
  int rank;
  MPI_Init(0, 0);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  double deep[11] = {{0}};
  for (int i = 2; i <= 8; i++) deep[i] = 100 + 5 * rank + i;
  if (rank == 1) deep[2] += {wrong} * 0.5;
  MPI_Finalize(); // look
}}
"""
    stop_in(kernel, "deep.c", source, 3)
    cell = kernel.run("%grid --cells 5 --origin 5*rank --ghost 3\n%halo deep")
    assert cell.codes == [*codes, "halo.not-exchanged"]
    assert cell.finding("halo.not-exchanged")["severity"] == "warning"


@pytest.mark.parametrize("options", ["", "--no-check"])
def test_a_watchpoint_on_device_memory_stops_in_the_kernel(kernel, options):
    kernel.write(
        "mark.hip",
        "#include <hip/hip_runtime.h>\n"
        "__global__ void mark(int *flags) { flags[threadIdx.x] = 7; }\n"
        "int main() {\n  int *flags;\n  hipMalloc(&flags, 64);\n  hipMemset(flags, 0, 64);\n"
        "  mark<<<1, 16>>>(flags);\n  hipFree(flags);\n}\n",
    )
    kernel.run(f"%build mark.hip\n%debug {options} ./mark\n%break mark.hip:7\n%continue")
    text = kernel.run("%watch flags[5]\n%continue").text
    assert "from 0 to 7" in text and "in `mark`" in text and "thread 5" in text


def test_a_large_component_of_a_derived_type_is_read(kernel):
    source = """\
program large
  type patch
    real(8), allocatable :: p(:, :)
  end type
  type(patch), allocatable :: patches(:)
  allocate(patches(2))
  allocate(patches(2)%p(300, 400), source=2.5d0)
  print *, patches(2)%p(1, 1) ! look
end program
"""
    stop_in(kernel, "large.f90", source)
    np.testing.assert_array_equal(saved(kernel, "patches(2)%p"), np.full((400, 300), 2.5))
    assert kernel.run("%print patches(2)%p(300, 400)").report["values"] == {"0": "2.5"}
