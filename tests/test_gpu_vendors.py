"""Builds and reports for real GPUs, as far as a machine with none can check them."""

import pytest


@pytest.mark.parametrize(("kind", "compiler"), [("nvidia", "nvcc"), ("amd", "hipcc")])
def test_a_missing_toolkit_is_named(kernel, kind, compiler):
    kernel.copy("gpu/warp.cu")
    message = kernel.error(f"%env PATH=/nowhere\n%build warp.cu --gpu {kind}")
    assert compiler in message and "--gpu virtual" in message


def test_failed_launches_are_seen_beside_a_stand_in_for_rocm(kernel):
    """The bundle of code objects is real, from clang's own bundler. The runtime is a stand-in."""
    kernel.copy("gpu/vendor/runtime.c", "gpu/vendor/program.c")
    targets = "host-x86_64-unknown-linux-gnu,hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-"
    kernel.run(f"""%%bash
        bundler=$(clang-19 -print-prog-name=clang-offload-bundler)
        $bundler -type=bc -targets={targets} -input=/dev/null -input=runtime.c -output=bundle
        cc -shared -fPIC runtime.c -o libvendor.so
        cc -g program.c -L. -lvendor -Wl,-rpath,'$ORIGIN' -o program""")
    cell = kernel.run("%env HALOSCOPE_GPU=amd\n%run program")
    assert cell.finding("gpu.launch-failed")["line"] == kernel.line("program.c", "// ignored")
    finding = cell.finding("gpu.wrong-arch")
    assert finding["line"] == kernel.line("program.c", "// no code")
    assert finding["built_for"] == "gfx90a:xnack-"
