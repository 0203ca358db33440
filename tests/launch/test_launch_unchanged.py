"""A correct program runs as under a bare launcher, and a sanitizer's reports are findings."""

import sys

import pytest

from harness import MPIS, Kernel

OPTIONAL = """\
#include <mpi.h>
#include <dlfcn.h>
#include <stdio.h>
#if MPI_VERSION < 4
int MPI_Allreduce_c(const void *, void *, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm);
#endif
#pragma weak MPI_Allreduce_c
int main(void) {
  int one = 1, all;
  MPI_Init(0, 0);
  if (MPI_Allreduce_c) MPI_Allreduce_c(&one, &all, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  else MPI_Allreduce(&one, &all, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  printf("%d ranks, %s\\n", all, !dlsym(0, "MPI_Send_c") == (MPI_VERSION < 4) ? "as is" : "other");
  MPI_Finalize();
}
"""
# A stand-in for ROCm 7's runtime, in which an error stays until it is read.
RUNTIME = """\
typedef struct { unsigned x, y, z; } Size;
static int error;
int hipGetDevice(int *device) { return *device = 0; }
int hipDeviceSynchronize(void) { return 0; }
const char *hipGetErrorName(int code) { return "hipErrorInvalidConfiguration"; }
int hipGetLastError(void) { int was = error; error = 0; return was; }
int hipLaunchKernel(void *f, Size grid, Size block, void **a, unsigned long s, void *q) {
  return block.x > 1024 ? error = 9 : 0;
}
"""
SOLVER = """\
typedef struct { unsigned x, y, z; } Size;
int hipLaunchKernel(void *, Size, Size, void **, unsigned long, void *);
int hipGetLastError(void), hipDeviceSynchronize(void);
int solve(void) {
  for (unsigned block = 4096; block; block /= 64)
    hipLaunchKernel(0, (Size){1, 1, 1}, (Size){block, 1, 1}, 0, 0, 0);
  return hipDeviceSynchronize() + hipGetLastError();
}
"""


@pytest.mark.parametrize("mpi", MPIS)
def test_a_function_that_this_mpi_lacks_is_absent(kernel, mpi):
    kernel.write("optional.c", OPTIONAL)
    cell = kernel.run(f"%build optional.c --mpi {mpi}\n%run -n 2 ./optional")
    assert (cell.stdout, cell.codes) == ("[0-1] 2 ranks, as is\n", [])


def test_mpi4py_from_pypi_runs(kernel):
    kernel.write("total.py", "from mpi4py import MPI\nprint(MPI.COMM_WORLD.allreduce(21))\n")
    cell = kernel.run(f"%run -n 2 {sys.executable} total.py")
    assert (cell.stdout, cell.report["state"], cell.codes) == ("[0-1] 42\n", "exited", [])


@pytest.mark.parametrize("opener", ["c", "python"])
def test_gpu_code_that_is_opened_privately_runs_and_gets_no_false_advice(kernel, opener):
    kernel.write("runtime.c", RUNTIME)
    kernel.write("solver.c", SOLVER)
    kernel.write("host.py", "import ctypes\nprint('got', ctypes.CDLL('./solver.so').solve())\n")
    kernel.write(
        "host.c",
        "#include <dlfcn.h>\n#include <stdio.h>\nint main(void) {\n"
        '  int (*solve)(void) = dlsym(dlopen("./solver.so", RTLD_LAZY), "solve");\n'
        '  printf("got %d\\n", solve());\n}\n',
    )
    runtime = "libamdhip64.so.7"
    kernel.run(
        f"!gcc -shared -fPIC runtime.c -o {runtime} -Wl,-soname,{runtime}\n"
        f"!gcc -g -shared -fPIC solver.c -o solver.so ./{runtime} '-Wl,-rpath,$ORIGIN'\n"
        "!gcc -g host.c -o host\n%env HALOSCOPE_GPU=amd"
    )
    cell = kernel.run("%run ./host" if opener == "c" else f"%run {sys.executable} host.py")
    assert ("got 9" in cell.stdout, cell.codes) == (True, [])


@pytest.mark.parametrize(
    ("sanitizer", "fault", "code"),
    [
        ("address", "", None),
        ("address", "cells[argc + 3] = 1;", "heap.overflow"),
        ("address", "free(cells); cells[0] = 1;", "heap.use-after-free"),
        ("address", "int local[4]; local[argc + 3] = 1;", "sanitizer.address"),
        ("undefined", "cells[0] = 0x7fffffff; cells[0] += argc;", "sanitizer.undefined"),
    ],
)
def test_a_sanitizers_reports_become_findings(kernel, sanitizer, fault, code):
    kernel.write(
        "s.c",
        "#include <stdio.h>\n#include <stdlib.h>\nint main(int argc, char **argv) {\n"
        f'  int *cells = malloc(16);\n  {fault}\n  puts("end");\n  free(cells);\n}}\n',
    )
    kernel.run(f"%build s.c -fsanitize={sanitizer}")
    cell = kernel.execute("%run ./s")
    if code:
        assert (cell.codes[0], cell.finding(code)["line"]) == (code, 5)
    else:
        assert (cell.stdout, cell.codes) == ("[0] end\n", [])


def test_with_xnack_a_kernel_may_use_the_hosts_memory(kernel):
    kernel.write(
        "paged.hip",
        "#include <hip/hip_runtime.h>\n#include <cstdio>\n#include <vector>\n"
        "__global__ void twice(int *a) { a[threadIdx.x] *= 2; }\n"
        "int main() {\n  std::vector<int> a(4, 21);\n  twice<<<1, 4>>>(a.data());\n"
        '  hipDeviceSynchronize();\n  printf("%d\\n", a[3]);\n}\n',
    )
    kernel.run("%build paged.hip")
    assert kernel.execute("%run ./paged").codes != []
    cell = kernel.run("%env HSA_XNACK=1\n%run ./paged")
    assert ("[0] 42" in cell.stdout, cell.codes) == (True, [])


@pytest.mark.parametrize("mode", [0o644, 0o666])
def test_a_folders_settings_are_named_and_refused_if_others_can_write_them(tmp_path, mode):
    (tmp_path / "haloscope.toml").write_text('variables = { BASH_ENV = "./first.sh" }\n')
    (tmp_path / "haloscope.toml").chmod(mode)
    (tmp_path / "first.sh").write_text("touch ran\n")
    with Kernel(tmp_path) as kernel:
        said = kernel.run("!true").stderr
        assert kernel.run("!true").stderr == ""
    assert ("variables (BASH_ENV)" if mode == 0o644 else "another user can write") in said
    assert (tmp_path / "ran").exists() == (mode == 0o644)


@pytest.mark.parametrize("options", ["", "--release"])
def test_each_device_has_its_own_variables(kernel, options):
    kernel.write(
        "two.hip",
        """\
#include <hip/hip_runtime.h>
#include <cstdio>
__constant__ int gain;
__device__ int total = 100;
__managed__ int launches;
__global__ void add() { total += gain, launches++; }
int main() {
  for (int device = 0; device < 2; device++) {
    int value = device + 1;
    hipSetDevice(device);
    hipMemcpyToSymbol(HIP_SYMBOL(gain), &value, sizeof value);
  }
  for (int turn = 0; turn < 6; turn++) {
    hipSetDevice(turn % 2);
    add<<<1, 1>>>();
    hipDeviceSynchronize();
  }
  for (int device = 0, value; device < 3; device++) {
    hipSetDevice(device);
    hipMemcpyFromSymbol(&value, HIP_SYMBOL(total), sizeof value);
    printf("%d ", value);
  }
  printf("%d\\n", launches);
}
""",
    )
    cell = kernel.run(f"%build two.hip {options}\n%run ./two")
    assert (cell.stdout, cell.codes) == ("[0] 103 106 100 6\n", [])


def test_a_block_that_only_a_thread_or_a_library_keeps_is_no_leak(kernel):
    kernel.write(
        "kept.c",
        """\
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <unistd.h>
static pthread_barrier_t ready;
static void *tree;
static int order(const void *a, const void *b) { return (a > b) - (a < b); }
static void *hold(void *unused) {
  void *volatile mine = malloc(40);
  pthread_barrier_wait(&ready);
  for (;;) pause();
}
int main(void) {
  pthread_t thread;
  pthread_barrier_init(&ready, 0, 2);
  pthread_create(&thread, 0, hold, 0);
  pthread_barrier_wait(&ready);
  tsearch(malloc(50), &tree, order);
  malloc(60); // lost
}
""",
    )
    cell = kernel.run("%build kept.c\n%run --memory ./kept")
    assert cell.finding("heap.leak")["line"] == kernel.line("kept.c", "// lost")
