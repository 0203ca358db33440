"""SYCL with DPC++, on the CPU. A build takes ten seconds, so the tests share few."""

import pytest

from harness import Kernel, needs_dpcpp


@pytest.fixture(scope="module")
def twice(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my sycl")
    with Kernel(folder, env={"SYCL_CACHE_DIR": str(folder / "cache")}) as kernel:
        kernel.build("models/twice.cpp")
        yield kernel


def test_a_missing_compiler_gives_the_command_that_installs_it(kernel):
    kernel.copy("models/twice.cpp")
    kernel.run("%env PATH=/usr/bin:/bin XDG_DATA_HOME=/nowhere ONEAPI_ROOT=/nowhere")
    message = kernel.error("%build twice.cpp")
    assert "micromamba create -y -p /nowhere/haloscope/dpcpp -c conda-forge dpcpp" in message


@needs_dpcpp
def test_compiling_just_in_time_is_timed_and_can_be_cached(twice):
    first, second = [twice.run("%run --device cpu --jit-cache ./twice") for _ in range(2)]
    assert (first.stdout, first.codes) == ("[0] last 126\n", [])
    assert "not a GPU" in first.report["device"]
    assert first.report["jit"] and first.report["jit_seconds"] > 0
    assert (second.report["jit"], second.report["jit_seconds"]) == (False, 0)


@needs_dpcpp
def test_the_runtimes_trace_becomes_a_table(twice):
    cell = twice.run("%run --runtime-trace ./twice")
    assert cell.stdout == "[0] last 126\n"
    steps = [(step["call"], step["of"]) for step in cell.report["runtime_trace"]]
    copy = steps.index(("urEnqueueUSMMemcpy", "256 bytes"))
    assert copy < steps.index(("urEnqueueKernelLaunch", "64 work-items in the first dimension"))
    assert "chose device" in cell.text


@needs_dpcpp
def test_a_device_that_is_not_there_is_answered_with_those_that_are(twice):
    finding = twice.run("%run --device hip:gpu ./twice").finding("sycl.no-device")
    assert "hip:gpu" in finding["message"] and "opencl:cpu" in finding["message"]


@needs_dpcpp
def test_old_variables_get_their_present_names(twice):
    twice.run("%env SYCL_PI_TRACE=1 SYCL_BE=PI_OPENCL")
    findings = twice.run("%run ./twice").report["findings"]
    twice.run("%env --unset SYCL_PI_TRACE SYCL_BE")
    assert {f["variable"]: f["now"] for f in findings if f["code"] == "env.obsolete"} == {
        "SYCL_PI_TRACE": "SYCL_UR_TRACE",
        "SYCL_BE": "ONEAPI_DEVICE_SELECTOR",
    }


@needs_dpcpp
def test_a_stop_in_a_kernel_shows_a_work_items_variables(twice):
    line = twice.line("twice.cpp", "// in the kernel")
    cell = twice.run(f"%debug ./twice\n%break twice.cpp:{line} if i == 21\n%continue")
    assert cell.report["state"] == "stopped"
    assert twice.run("%print doubled + device[5]").report["values"] == {"0": "47"}
    assert "63" in twice.run("%view device --shape 64").text
    twice.run(f"%restart\n%delete\n%trace twice.cpp:{line} doubled * 1001 if i == 4")
    assert "8008" in twice.run("%continue").text


@needs_dpcpp
def test_ahead_of_time_nothing_is_left_to_compile(kernel):
    kernel.build("models/twice.cpp", options="--aot")
    cell = kernel.run("%run ./twice")
    assert (cell.stdout, cell.report["jit"]) == ("[0] last 126\n", False)


@needs_dpcpp
def test_esimd_is_checked_and_needs_an_intel_gpu(kernel):
    kernel.copy("models/lanes.cpp")
    findings = kernel.execute("%build lanes.cpp -DSTREAM").report["findings"]
    (refusal,) = [finding for finding in findings if finding["severity"] == "error"]
    assert "experimental::printf" in refusal["message"]

    warning = kernel.run("%build lanes.cpp").finding("build.diagnostic")
    assert warning["line"] == kernel.line("lanes.cpp", "// uncast")
    assert "without a cast" in warning["message"]
    assert kernel.run("%run --device cpu ./lanes").codes[0] == "sycl.needs-intel-gpu"
