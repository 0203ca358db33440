"""HIP and CUDA programs on the virtual GPU, in checked and release builds."""

import os
import re
import shutil

import pytest

from harness import MPIS, Kernel, needs_rocprim, program

BUILDS = pytest.mark.parametrize("options", ["", "--release"])


def passes_every_case(kernel, name, options):
    kernel.copy("gpu/support.h")
    kernel.build(f"gpu/{name}.hip", options=options)
    cell = kernel.run(f"%run --timeout 120 {name}")
    cases = re.findall(r"^CASE\((\w+)", (kernel.folder / f"{name}.hip").read_text(), re.MULTILINE)
    assert re.findall(r"ok (\w+)", cell.stdout) == cases, cell.stdout
    assert cell.report["exit_codes"] == {"0": 0}
    return cell


@BUILDS
def test_the_language_of_kernels(kernel, options):
    cell = passes_every_case(kernel, "language", options)
    assert "thread 0 0.50 1099511627776" in cell.stdout
    assert cell.codes == []
    assert "virtual" in cell.text


@BUILDS
@pytest.mark.parametrize("name", ["language", "cooperation", "runtime"])
def test_the_newest_clang_serves_too(kernel, options, name):
    kernel.run("%env HALOSCOPE_CLANG=/usr/bin/clang-22")
    passes_every_case(kernel, name, options)
    assert "clang version 22" in kernel.run(f"!readelf -p .comment {name}").stdout


@BUILDS
@pytest.mark.parametrize("wavefront", [32, 64])
def test_threads_cooperate(kernel, options, wavefront):
    kernel.run(f"%env HALOSCOPE_GPU_WAVEFRONT={wavefront}")
    assert passes_every_case(kernel, "cooperation", options).codes == []


@BUILDS
def test_code_that_relies_on_lockstep_is_right_and_at_most_warned_of(kernel, options):
    findings = passes_every_case(kernel, "lockstep", options).report["findings"]
    seen = {(finding["code"], finding["severity"]) for finding in findings}
    warnings = {("gpu.race", "warning"), ("gpu.barrier-divergence", "warning")}
    assert seen == (set() if options else warnings)


@BUILDS
def test_loops_in_kernels(kernel, options):
    assert passes_every_case(kernel, "nests", options).codes == []


@BUILDS
@pytest.mark.parametrize("name", ["graphs", "numbers"])
def test_what_libraries_need(kernel, name, options):
    assert passes_every_case(kernel, name, options).codes == []


def test_a_missing_edge_in_a_graph_is_found(kernel):
    kernel.copy("gpu/support.h")
    kernel.build("gpu/graphs.hip", options="-DUNJOINED")
    found = kernel.run("%run graphs").report["findings"]
    assert found and {it["code"] for it in found} <= {"gpu.missing-sync"}


@needs_rocprim
@BUILDS
def test_rocprim_sorts_scans_and_reduces(kernel, options):
    assert passes_every_case(kernel, "primitives", options).codes == []


def test_a_loop_whose_passes_overwrite_each_other_is_still_dropped(kernel):
    (kernel.folder / "idle.hip").write_text("""
        #include <cstdio>
        __global__ void k(long passes) {
          double last = 0;
          for (long i = 0; i < passes; i++) last = 0.5 * (threadIdx.x + i);
          if (threadIdx.x == 63) printf("last %.0f\\n", last);
        }
        int main() { k<<<1, 64>>>(1L << 50); }""")
    kernel.run("%build idle.hip --release")
    assert f"last {2**49 + 31}" in kernel.run("%run --timeout 60 idle").stdout


def test_a_wavefront_that_polls_behind_a_fence_lets_one_in_a_loop_finish(kernel):
    (kernel.folder / "flag.hip").write_text("""
        #include <cstdio>
        __device__ float flag;
        __global__ void k(int n) {
          float sum = 0;
          if (threadIdx.x < warpSize) {
            for (int i = 0; i < n; i++) sum += threadIdx.x + i;
            if (threadIdx.x == 0) flag = sum;
          } else {
            while (flag == 0) __threadfence();
            if (threadIdx.x == warpSize) printf("saw %g\\n", flag);
          }
        }
        int main() { k<<<1, 128>>>(5); }""")
    kernel.run("%build flag.hip --release")
    assert "saw 10" in kernel.run("%run --timeout 60 flag").stdout


@BUILDS
def test_the_runtimes_functions(kernel, options):
    assert passes_every_case(kernel, "runtime", options).codes == []


def test_cuda_has_its_own_warps_and_errors(kernel):
    kernel.build("gpu/warp.cu")
    cell = kernel.run("%run warp")
    assert "32 992 3040 1" in cell.stdout
    assert "cudaErrorMemoryAllocation" in cell.stdout
    assert cell.codes == []
    finding = kernel.run("%run warp touch").finding("gpu.host-access")
    assert (finding["severity"], finding["line"]) == ("error", kernel.line("warp.cu", "host write"))


@pytest.mark.parametrize("mpi", MPIS)
def test_mpi_takes_device_pointers_and_must_wait_for_the_kernel(kernel, mpi):
    kernel.build("gpu/ring.hip", options=f"--mpi {mpi}")
    for launch in ["ring", "--no-check ring early"]:
        cell = kernel.run(f"%run -n 2 {launch}")
        assert ("mean 3" in cell.stdout, cell.codes) == (True, []), cell.text
    assert [row["device"] for row in kernel.run("%devices").report["devices"]] == [0, 1]
    finding = kernel.run("%run -n 2 ring early").finding("gpu.missing-sync")
    assert (finding["ranks"], finding["line"]) == ([0, 1], kernel.line("ring.hip", "// send"))


def project(kernel, keeping):
    other = {"Makefile": "CMakeLists.txt", "CMakeLists.txt": "Makefile"}[keeping]
    ignored = shutil.ignore_patterns(other)
    shutil.copytree(program("gpu/project"), kernel.folder, dirs_exist_ok=True, ignore=ignored)


@BUILDS
def test_a_makefile_links_device_code_across_files(kernel, options):
    project(kernel, "Makefile")
    kernel.run(f"%build . {options}")
    cell = kernel.run("%run app")
    assert ("14 11" in cell.stdout, cell.codes) == (True, []), cell.text
    assert (kernel.folder / "kernel.d").read_text().startswith("kernel.o: kernel.hip")


def test_cmake_has_hip_as_a_language(kernel):
    project(kernel, "CMakeLists.txt")
    kernel.run("%build .")
    assert "14 11" in kernel.run("%run build/app").stdout


def test_code_for_another_architecture_does_not_run(kernel):
    project(kernel, "Makefile")
    kernel.run("%build . ARCH=gfx90a")
    cell = kernel.run("%run app")
    assert "1 4" in cell.stdout
    assert cell.codes == ["gpu.wrong-arch"]
    finding = cell.finding("gpu.wrong-arch")
    assert finding["line"] == kernel.line("kernel.hip", "// launch")
    assert all(word in finding["message"] for word in ["gfx90a", "gfx942", "InvalidDeviceFunction"])
    assert "14 11" in kernel.run("%env HALOSCOPE_GPU_ARCH=gfx90a\n%run app").stdout


def errors_of(kernel, source):
    (kernel.folder / "bad.hip").write_text(source)
    cell = kernel.execute("%build bad.hip")
    assert cell.reply["status"] == "error"
    return [(f["line"], f["message"]) for f in cell.report["findings"] if f["severity"] == "error"]


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ('__global__ void k() { asm volatile("s_nop 0"); }', "inline assembly"),
        (
            "__global__ void k() { __builtin_amdgcn_s_dcache_inv(); }",
            "__builtin_amdgcn_s_dcache_inv",
        ),
        ("__device__ int f(int); __global__ void k() { f(1); }", "-fgpu-rdc"),
        ("__global__ void k(int i) { __shared__ int s[20000]; s[i] = 1; }", "80000 bytes"),
        ("void f() { hipModuleLoad(0, 0); }", "code objects"),
        ("#include <hipblas/hipblas.h>", "BLAS"),
        ("__global__ void k() { missing = 1; }", "undeclared identifier"),
    ],
)
def test_what_cannot_run_is_refused_once_by_name(kernel, line, named):
    ((number, message),) = errors_of(kernel, f"// first\n{line}\nint main() {{}}\n")
    assert named in message
    assert number == 2


def test_a_cached_object_follows_its_headers_and_keeps_its_warnings(kernel):
    source = '#include "value.h"\n#warning mind\nint main() { return VALUE; }\n'
    (kernel.folder / "cached.hip").write_text(source)
    for value in [3, 4, 3]:
        (kernel.folder / "value.h").write_text(f"#define VALUE {value}\n")
        assert "mind" in kernel.run("%build cached.hip").finding("build.diagnostic")["message"]
        assert kernel.run("%run cached").report["exit_codes"] == {"0": value}


def test_the_limit_on_cached_objects_covers_those_of_other_headers(tmp_path):
    cache = tmp_path / "cache"
    (tmp_path / "k.hip").write_text(
        "#include <hip/hip_runtime.h>\nint main() { return HIP_VERSION_MAJOR; }\n"
    )
    with Kernel(tmp_path, env={"XDG_CACHE_HOME": str(cache)}) as kernel:
        build = "%env HALOSCOPE_ROCM_VERSION={}\n%build k.hip\n%run ./k".format
        assert kernel.run(build(6)).report["exit_codes"] == {"0": 6}
        older = set(cache.glob("**/objects/*"))
        # Sparse, so it takes no room.
        os.truncate(min(older, key=os.path.getmtime), 512 << 20)
        assert kernel.run(build(7)).report["exit_codes"] == {"0": 7}
    sizes = [path.stat().st_size for path in cache.glob("**/objects/*")]
    assert 0 < sum(sizes) <= 512 << 20


def test_the_qualifiers_outlive_what_rocthrust_does_to_them(kernel):
    kernel.write(
        "kept.hip",
        "#ifndef HIP_INCLUDE_HIP_AMD_DETAIL_HOST_DEFINES_H\n#undef __host__\n#endif\n"
        "#include <hip/amd_detail/host_defines.h>\n"
        "__host__ int none() { return 0; }\nint main() { return none(); }\n",
    )
    assert kernel.run("%build kept.hip\n%run ./kept").report["exit_codes"] == {"0": 0}
