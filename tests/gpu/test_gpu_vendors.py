"""Builds and reports for real GPUs, as far as a machine with none can check them.

The compilers are real: NVIDIA's nvcc, and Debian's hipcc with ROCm's headers and device libraries
on clang 19. No kernel runs.
"""

import os
import re
import struct
import zlib
from pathlib import Path

import pytest

from harness import haloscope, program

DATA = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "haloscope"
CUDA, ROCM = DATA / "cuda", DATA / "rocm"


def needs(kit):
    return pytest.mark.skipif(
        not kit.exists() and not os.environ.get("CI"),
        reason=f"BUILDS FOR A REAL GPU ARE NOT TESTED. Run setup/optional/{kit.name}.sh",
    )


def script(kernel, name, text):
    """Puts a stand-in for a tool first on the kernel's PATH."""
    path = kernel.folder.parent / "bin" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    kernel.run(f"%env PATH={path.parent}:$PATH")


def with_h100(kernel, toolkit):
    script(kernel, "nvidia-smi", "echo '81559, 9.0, NVIDIA H100 80GB HBM3'")
    kernel.run(f"%env HALOSCOPE_GPU=\n%env CUDA_HOME={toolkit}")


def with_rocm(kernel, arch):
    kernel.run(
        f"%env HALOSCOPE_GPU=amd\n%env HALOSCOPE_GPU_ARCH={arch}\n%env ROCM_PATH={ROCM}\n"
        f"%env LD_LIBRARY_PATH={ROCM}/lib"
    )


def device_code(kernel, program):
    """What NVIDIA's own tool lists."""
    listing = kernel.run(f"!{CUDA}/bin/cuobjdump -lelf -lptx {program}").stdout
    return set(re.findall(r"sm_\d+\.(?:cubin|ptx)", listing))


@pytest.mark.parametrize(("kind", "compiler"), [("nvidia", "nvcc"), ("amd", "hipcc")])
def test_a_missing_toolkit_is_named(kernel, kind, compiler):
    kernel.copy("gpu/warp.cu")
    kernel.run("%env PATH=/nowhere\n%env CUDA_HOME=/nowhere\n%env ROCM_PATH=/nowhere")
    message = kernel.error(f"%build warp.cu --gpu {kind}")
    assert compiler in message and "--gpu virtual" in message


def test_a_device_without_its_compiler_gets_a_note_where_kernels_are_built(kernel):
    with_h100(kernel, "/nowhere")
    kernel.copy("gpu/warp.cu", "launch/ring.c")
    cell = kernel.run("%build warp.cu")
    assert cell.report["gpu"] == "virtual"
    assert "H100" in cell.text and "nvcc" in cell.text
    assert "H100" not in kernel.run("%build ring.c").text


@needs(CUDA)
def test_the_machines_device_is_the_default_unless_another_is_named(kernel):
    with_h100(kernel, CUDA)
    kernel.copy("gpu/warp.cu", "models/stencil.cuf")
    assert kernel.run("%build warp.cu").report["gpu"] == "nvidia"
    assert device_code(kernel, "warp") == {"sm_90.cubin"}
    assert "--sanitize" in kernel.run("%run warp").text
    assert "nvfortran" in kernel.run("%build stencil.cuf").text
    kernel.copy("gpu/project")
    (kernel.folder / "project/Makefile").unlink()
    assert "CMake cannot" in kernel.run("%build project").text
    for cell in ["%build warp.cu --gpu virtual", "%env HALOSCOPE_GPU=virtual\n%build warp.cu"]:
        assert kernel.run(cell).report["gpu"] == "virtual"
    assert "32 992 3040 1" in kernel.run("%run --sanitize racecheck warp").stdout


@needs(CUDA)
def test_the_hydro_lab_has_its_wrong_architecture_on_nvidia_too(kernel):
    with_h100(kernel, CUDA)
    kernel.run("%lab start hydro\n%build .", 600)
    assert device_code(kernel, "hydro") == {"sm_80.cubin"}


@needs(CUDA)
def test_a_makefiles_own_nvcc_gives_device_debug_information_and_a_shared_runtime(kernel):
    with_h100(kernel, CUDA)
    kernel.copy("gpu/warp.cu")
    (kernel.folder / "Makefile").write_text("warp: warp.cu\n\tnvcc -O3 -arch=sm_90 $< -o $@\n")
    for options, has_variables in [("", True), ("--release", False)]:
        kernel.run(f"%build . {options}")
        sections = kernel.run(f"!{CUDA}/bin/cuobjdump -elf warp | grep PROGBITS").stdout
        assert ".debug_line" in sections
        assert (".debug_info" in sections) == has_variables
    assert "libcudart.so" in kernel.run("!readelf -d warp").stdout


@needs(CUDA)
def test_fortran_calls_hip_by_name_on_cudas_runtime(kernel):
    with_h100(kernel, CUDA)
    kernel.build("gpu/vendor/by_name.f90", options="-lamdhip64")
    assert "cudaErrorMemoryAllocation" in kernel.run("%run by_name").stdout


@needs(ROCM)
@pytest.mark.parametrize(
    ("lab", "subject", "program"),
    [("saxpy", "saxpy.hip --arch gfx908", "saxpy"), ("hydro", ".", "hydro no-such-deck")],
)
def test_a_lab_builds_for_amd_and_a_wrong_target_is_seen_before_launch(
    kernel, lab, subject, program
):
    with_rocm(kernel, "gfx90a")
    kernel.run(f"%lab start {lab}\n%build {subject}", 600)
    cell = kernel.run(f"%run --timeout 30 {program}")
    assert cell.stderr.startswith("Warning: The device can run none")
    finding = cell.finding("gpu.wrong-arch")
    assert (finding["built_for"], finding["device_arch"]) == ("gfx908", "gfx90a")
    again = kernel.run(f"%env HALOSCOPE_GPU_ARCH=gfx908\n%run --timeout 30 {program}")
    assert "gpu.wrong-arch" not in again.codes


@needs(ROCM)
def test_crays_wrapper_builds_and_compressed_bundles_are_read_one_by_one(kernel):
    """ROCm's clang stands in for Cray's."""
    with_rocm(kernel, "gfx90a")
    script(kernel, "CC", f'touch used; exec {ROCM}/llvm/bin/clang++ "$@"')
    kernel.copy("rust/kernels.hip")
    (kernel.folder / "main.hip").write_text(
        "#include <hip/hip_runtime.h>\n__global__ void idle() {}\nint main() {}\n"
    )
    kernel.run("%env PE_ENV=CRAY\n%build kernels.hip main.hip -o all -- --offload-compress")
    assert (kernel.folder / "used").exists()
    assert kernel.run("%run all").codes == []

    kernel.run(
        f"!PATH=$PATH:{ROCM}/bin CC -x hip --offload-arch=gfx90a:xnack-,gfx1030 --offload-compress"
        f" --rocm-path={ROCM} -fPIC -c kernels.hip\n%build main.hip kernels.o -o mixed"
    )
    assert (kernel.folder / "mixed").read_bytes().count(b"CCOB") == 1
    assert kernel.run("%run mixed").codes == []
    finding = kernel.run("%env HSA_XNACK=1\n%run mixed").finding("gpu.wrong-arch")
    assert (finding["severity"], finding["built_for"]) == ("warning", "gfx1030, gfx90a:xnack-")
    assert "1 of this program's 2" in finding["message"]


def packed(bundle, version):
    """With zlib, under a header that clang 19 no longer, or not yet, writes."""
    body = zlib.compress(bundle)
    lengths = {
        1: struct.pack("<I", len(bundle)),
        3: struct.pack("<QQ", 32 + len(body), len(bundle)),
    }
    return b"CCOB" + struct.pack("<HH", version, 0) + lengths[version] + bytes(8) + body


@pytest.mark.parametrize("version", [None, 1, 3])
def test_failed_launches_are_seen_beside_a_stand_in_for_rocm(kernel, version):
    """The bundle of code objects is from clang's own bundler. The runtime is a stand-in."""
    kernel.copy("gpu/vendor/runtime.c", "gpu/vendor/program.c")
    targets = "host-x86_64-unknown-linux-gnu,hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-"
    kernel.run(f"""%%bash
        bundler=$(clang-19 -print-prog-name=clang-offload-bundler)
        $bundler -type=bc -targets={targets} -input=/dev/null -input=runtime.c -output=bundle""")
    bundle = kernel.folder / "bundle"
    if version:
        bundle.write_bytes(packed(bundle.read_bytes(), version))
    kernel.run("""%%bash
        cc -shared -fPIC runtime.c -o libvendor.so
        cc -g program.c -L. -lvendor -Wl,-rpath,'$ORIGIN' -o program""")
    cell = kernel.run("%env HALOSCOPE_GPU_ARCH=gfx942\n%run program")
    assert cell.finding("gpu.launch-failed")["line"] == kernel.line("program.c", "// ignored")
    assert cell.finding("gpu.fault")["line"] == kernel.line("program.c", "// waits")
    finding = cell.finding("gpu.wrong-arch")
    assert finding["line"] == kernel.line("program.c", "// no code")
    assert finding["built_for"] == "gfx90a:xnack-"


@pytest.mark.parametrize("options", ["", "--release"])
def test_the_virtual_gpu_prints_what_was_captured_on_an_nvidia_device(kernel, options):
    kernel.run("%env HALOSCOPE_GPU_WAVEFRONT=32")
    kernel.copy("gpu/support.h")
    kernel.build("gpu/conformance.hip", options=options)
    captured = (program("gpu/captured/conformance.txt")).read_text().splitlines()
    cell = kernel.run("%run conformance")
    assert [line.removeprefix("[0] ") for line in cell.stdout.splitlines()] == captured
    # It prints what 0/0 gives, and a release build has no checks of values.
    assert set(cell.codes) == (set() if options else {"value.nan"})


def test_the_self_test_passes_every_step_and_leaves_nothing(tmp_path):
    _, *steps = haloscope("doctor", "--gpu", cwd=tmp_path).stdout.splitlines()
    assert [step.split()[0] for step in steps] == ["ok"] * 7
    assert list(tmp_path.iterdir()) == []


@needs(ROCM)
def test_the_self_test_fails_with_rocm_but_no_device(tmp_path):
    settings = {"HALOSCOPE_GPU": "amd", "HALOSCOPE_GPU_ARCH": "gfx90a", "ROCM_PATH": str(ROCM)}
    environment = {**os.environ, **settings, "LD_LIBRARY_PATH": f"{ROCM}/lib"}
    said = haloscope("doctor", "--gpu", status=1, cwd=tmp_path, env=environment).stdout
    assert re.search(r"^ok +Build.*\nFAILED +Right result", said, re.MULTILINE), said
    assert "hipMalloc" in said
