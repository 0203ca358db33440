"""OpenMP offload and OpenACC in C and Fortran, on the device with memory of its own."""

import pytest

from harness import Kernel
from marks import assert_lines

FLAGS = ["-fopenmp", "-fopenacc"]
UNIFIED = {
    "u.c": """#include <stdlib.h>
#pragma omp requires unified_shared_memory
int main(void) {
  double *u = malloc(64);
#pragma omp target map(to: u[0:8])
  u[0] = 1;
  return u[0] != 1;
}
""",
    "u.f90": """program p
  !$omp requires unified_shared_memory
  real :: u(8) = 0
  !$omp target map(to: u)
  u(1) = 1
  !$omp end target
  if (u(1) /= 1) error stop
end
""",
}
ROUTINES = """program p
  use openacc
  real(8) :: a(10) = 1
  call acc_copyin(a)
  !$acc parallel loop present(a) async(2)
  do i = 1, 10
    a(i) = i
  end do
  call acc_wait(2)
  print "(l1, i2)", acc_is_present(a), acc_get_num_devices(acc_device_not_host)
  call acc_copyout(a)
  print "(l1, f5.1)", acc_is_present(a), sum(a)
end
"""


@pytest.fixture(scope="module", params=FLAGS)
def built(request, tmp_path_factory):
    with Kernel(tmp_path_factory.mktemp("my directives")) as kernel:
        kernel.run("%env OMP_NUM_THREADS=1")
        kernel.build("models/directives.c", options=f"{request.param} -o in_c")
        kernel.build("models/directives.f90", options=f"{request.param} -o rod")
        yield kernel


@pytest.mark.parametrize(("command", "answer"), [("in_c", "126 10"), ("-n 3 rod", "4424.5410")])
def test_a_right_program_gives_its_answer_and_no_finding(built, command, answer):
    cell = built.run(f"%run {command}")
    assert answer in cell.stdout and cell.codes == [], cell.text
    assert "memory of its own" in cell.report["device"]


@pytest.mark.parametrize(
    ("file", "fault", "code"),
    [
        ("directives.c", "unsent", "offload.not-copied-in"),
        ("directives.c", "stale", "offload.not-copied-back"),
        ("directives.c", "unwritten", "gpu.uninitialized"),
        ("directives.c", "overrun", "gpu.out-of-bounds"),
        ("directives.c", "early", "gpu.missing-sync"),
        ("directives.f90", "unsent", "offload.not-copied-in"),
        ("directives.f90", "stale", "offload.not-copied-back"),
    ],
)
def test_a_fault_is_found_once_at_its_line(built, file, fault, code):
    cell = built.run(f"%run {'in_c' if file.endswith('.c') else '-n 2 rod'} {fault}")
    assert cell.codes == [code], cell.text
    assert_lines(built, cell.finding(code), file, fault)


def test_a_region_serves_the_debugger_the_views_and_history(built):
    line = built.line("directives.f90", "@unsent:here")
    built.run(f"%debug -n 2 rod\n%break directives.f90:{line} if at == 12\n%continue")
    assert built.run("%print old(13)").report["values"]["0"] == "169"
    assert built.run("%halo old").codes == []
    assert "24 values" in built.run("%view old").text
    steps = built.run("%why old(13) --ranks 0").report["steps"]
    assert [it["what"] for it in steps][-3:] == ["copied", "copied", "computed"]
    assert steps[-1]["rank"] == 1
    built.run("%delete\n%kill")


def test_a_wrong_edge_is_diagnosed(built):
    report = built.run("%diagnose -n 3 rod inner").report
    cause = report["findings"][0]
    lines = [it["line"] for it in [cause, *cause["related"]][:3]]
    assert report["verdict"] == "fault"
    assert built.line("directives.f90", "call MPI_Sendrecv") in lines
    assert built.run("%diagnose -n 3 rod").report["verdict"] == "clean"


@pytest.mark.parametrize("name", UNIFIED)
def test_unified_memory_needs_no_copy(kernel, name):
    kernel.write(name, UNIFIED[name])
    cell = kernel.run(f"%build {name}\n%run u")
    assert (cell.codes, cell.report["exit_codes"]) == ([], {"0": 0}), cell.text


def test_openaccs_routines_work_from_fortran(kernel):
    kernel.write("r.f90", ROUTINES)
    cell = kernel.run("%build r.f90\n%run r")
    assert (cell.stdout, cell.codes) == ("[0] T 4\n[0] F 55.0\n", [])


@pytest.mark.parametrize(
    ("source", "compiler"),
    [
        ("directives.c", "amdclang -fopenmp --offload-arch=gfx90a"),
        ("directives.c", "clang-19 -fopenmp -fopenmp-targets=amdgcn-amd-amdhsa"),
        ("directives.c", "gcc -O2 -fopenacc"),
        ("directives.f90", "amdflang -fopenmp --offload-arch=gfx942"),
    ],
)
def test_a_makefile_gets_the_same_device(kernel, source, compiler):
    kernel.copy(f"models/{source}")
    wrapper = "mpicc" if source.endswith(".c") else "mpif90"
    mpi = f"$(shell {wrapper} --showme:compile) $(shell {wrapper} --showme:link)"
    kernel.write("Makefile", f"app: {source}\n\t{compiler} $< -o $@ {mpi}\n")
    cell = kernel.run("%build . --mpi openmpi\n%run -n 2 app stale")
    assert cell.codes == ["offload.not-copied-back"]


def test_a_shell_line_has_amds_compilers(kernel):
    kernel.write("t.c", UNIFIED["u.c"])
    assert (
        kernel.run("!amdclang -fopenmp --offload-arch=gfx942 t.c && ./a.out && echo ran").stdout
        == "ran\n"
    )
