"""What differs between ROCm 6, ROCm 7 and CUDA, and what they all leave unfinished."""

import pytest

RULES = """#include <hip/hip_runtime.h>
#include <cstdio>
__global__ void nothing() {}
void say() { puts(hipGetErrorName(hipGetLastError())); }
int main() {
  nothing<<<dim3(1, 70000), 1>>>(), say();
  nothing<<<1 << 23, 1024>>>(), say();
  nothing<<<1, 2048>>>(), say();
  hipSetDevice(99), hipDeviceSynchronize(), say();
  hipStream_t stream;
  hipStreamCreate(&stream), hipSetDevice(1);
  nothing<<<1, 1, 0, stream>>>(), say();
  hipDeviceProp_t device;
  int version;
  hipGetDeviceProperties(&device, 0), hipRuntimeGetVersion(&version);
  printf("%s %d %d\\n", device.gcnArchName, HIP_VERSION_MAJOR, version == HIP_VERSION);
}
"""
EARLY = """#include <hip/hip_runtime.h>
#include <mpi.h>
int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  double *a, *b, *c;
  hipMalloc(&a, 64), hipMalloc(&b, 64), hipMalloc(&c, 64);
  hipMemset(a, 0, 64);
  hipMemcpy(b, a, 64, hipMemcpyDeviceToDevice);
  if (argc > 1) hipDeviceSynchronize();
  MPI_Sendrecv(b, 8, MPI_DOUBLE, 0, 0, c, 8, MPI_DOUBLE, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
  hipFree(a), hipFree(b), hipFree(c);
  MPI_Finalize();
}
"""


@pytest.mark.parametrize(
    ("release", "errors", "codes"),
    [
        (6, ["InvalidValue", "", ""], ["gpu.other-device"]),
        (7, ["InvalidConfiguration", "InvalidDevice", "InvalidHandle"], []),
    ],
)
def test_launches_and_errors_are_those_of_the_release(kernel, release, errors, codes):
    kernel.write("rules.hip", RULES)
    cell = kernel.run(f"%env HALOSCOPE_ROCM_VERSION={release}\n%build rules.hip\n%run ./rules")
    names = [
        f"hipError{it}" if it else "hipSuccess" for it in ["", "InvalidConfiguration", *errors]
    ]
    said = [line.removeprefix("[0] ") for line in cell.stdout.splitlines()]
    assert (said, cell.codes) == ([*names, f"gfx942:sramecc+:xnack- {release} 1"], codes)


def test_a_copy_within_the_device_returns_before_it_is_done(kernel):
    kernel.write("early.hip", EARLY)
    assert kernel.run("%build early.hip\n%run ./early").finding("gpu.missing-sync")["line"] == 10
    assert kernel.run("%run ./early wait").codes == []


def test_findings_on_cuda_sources_use_cudas_names(kernel):
    kernel.write(
        "unset.cu",
        "__global__ void add(int *a) { a[0] += 1; }\n"
        "int main() { int *a; cudaMalloc(&a, 4); add<<<1, 1>>>(a); cudaFree(a); }\n",
    )
    message = kernel.run("%build unset.cu\n%run ./unset").finding("gpu.uninitialized")["message"]
    assert "cudaMalloc" in message and "hip" not in message


def test_cpp20_openmp_and_constructors_build_together(kernel):
    kernel.write(
        "new.hip",
        "#include <omp.h>\nstruct A { int n; __host__ __device__ A(); };\n"
        "__host__ __device__ A::A() : n(max(1, 2)) {}\n"
        '__global__ void k() { printf("%d\\n", A().n); }\n'
        "int main() { k<<<1, 1>>>(); return hipDeviceSynchronize() + A().n - 2; }\n",
    )
    cell = kernel.run("!hipcc -std=c++20 -fopenmp new.hip -o new\n%run ./new")
    assert (cell.stdout, cell.report["exit_codes"]) == ("[0] 2\n", {"0": 0})
