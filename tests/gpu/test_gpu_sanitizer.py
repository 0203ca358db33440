"""compute-sanitizer's reports as findings.

There is no GPU here: a stand-in for the tool runs the program, and replays a log that the real
tool wrote on a real device.
"""

import os
import re

import pytest

from harness import Kernel, program, still_alive

CAPTURED = program("gpu/captured")


@pytest.fixture(scope="module")
def replay(tmp_path_factory):
    path = f"{program('gpu/vendor')}:{os.environ['PATH']}"
    folder = tmp_path_factory.mktemp("my replay")
    with Kernel(folder, env={"PATH": path, "HALOSCOPE_GPU": "nvidia"}) as kernel:

        def run(log, command="true", options=""):
            file = log if os.path.isabs(log) else CAPTURED / f"{log}.log"
            return kernel.run(f"%env REPLAY='{file}'\n%run {options} --sanitize memcheck {command}")

        run.kernel = kernel
        yield run


# The log, the code, the function whose line is reported, and fields of the finding.
REPORTS = [
    (
        "memcheck-before_the_start",
        "out-of-bounds",
        "fill<double>",
        {"kernel": "fill<double>", "offset": -24, "index": -3, "size": 800, "count": 3},
    ),
    (
        "memcheck-dynamic_shared_in_elements",
        "out-of-bounds",
        "put",
        {"kernel": "overrun_dynamic", "thread": [16, 0, 0], "block": [0, 0, 0]},
    ),
    ("memcheck-host_pointer", "out-of-bounds", "fill<int>", {"offset": None, "count": 4}),
    ("memcheck-freed_twice", "use-after-free", "freed_twice", {"call": "cudaFree"}),
    ("memcheck-misaligned", "fault", "store_askew", {"kernel": "store_askew", "bytes": 4}),
    ("memcheck-failed_assertion", "fault", "failed_assertion", {"kernel": "insist"}),
    ("initcheck-grid_rounded_down", "uninitialized", "copy_back", {"offset": 3840, "bytes": 4000}),
    ("initcheck-innocent_padding", "uninitialized", "fill_padded", {"kernel": "fill_padded"}),
    ("racecheck-lanes_add_to_shared", "race", "Write", {"severity": "warning"}),
    (
        "racecheck-missing_barrier",
        "race",
        "Read",
        {"kernel": "reverse", "thread": [32, 0, 0], "other_thread": [95, 0, 0]},
    ),
    (
        "synccheck-lane_outside_the_mask",
        "barrier-divergence",
        "meet_uninvited",
        {"kernel": "meet_uninvited"},
    ),
]


@pytest.mark.parametrize(("log", "code", "frame", "fields"), REPORTS, ids=[r[0] for r in REPORTS])
def test_a_captured_report_is_one_finding(replay, log, code, frame, fields):
    cell = replay(log)
    text = (CAPTURED / f"{log}.log").read_text()
    file, line = re.search(rf"{frame}.* in (\S+):(\d+)", text).groups()
    expected = {"severity": "error", "file": file, "line": int(line), **fields}
    finding = cell.finding(f"gpu.{code}")
    assert {name: finding.get(name) for name in expected} == expected
    was_cut_short = "not printed" in text or "missing_barrier" in log
    assert cell.codes == [f"gpu.{code}"] + ["gpu.unchecked"] * was_cut_short


@pytest.mark.parametrize("log", ["memcheck-before_the_start", "memcheck-before_the_start-release"])
def test_the_launch_is_found_behind_the_compilers_stubs(replay, log):
    cell = replay(log)
    (line,) = set(
        re.findall(r"before_the_start\(\) in (\S+)", (CAPTURED / f"{log}.log").read_text())
    )
    assert f"{line}: launched here" in cell.text
    assert cell.finding("gpu.out-of-bounds")["kernel"] == "fill<double>"


def test_each_kernel_has_its_own_finding_and_ranks_are_merged(replay):
    findings = replay("memcheck-two_kernels_overrun", options="-n 2").report["findings"]
    seen = {(it["kernel"], it["block"][0], it["thread"][0], it["count"]) for it in findings}
    assert seen == {("stamp", 1, 31, 2), ("store_askew", 0, 0, 1)}
    assert [it["ranks"] for it in findings] == [[0, 1], [0, 1]]


def test_a_failed_launch_is_left_to_the_watcher(replay):
    cell = replay("memcheck-ignored_launch_error", "sh -c 'exit 9'")
    assert (cell.codes, cell.report["exit_codes"]) == ([], {"0": 9})


def test_a_signal_is_not_taken_for_an_exit_code(replay):
    cell = replay("memcheck-host_reads_device", "sh -c 'kill -9 $$'")
    assert (cell.codes, cell.finding("crash.signal")["signal"]) == (["crash.signal"], "SIGKILL")


def test_a_run_that_could_not_be_checked_says_so(replay, tmp_path):
    (tmp_path / "log").write_text("========= Error: Device not supported.\n========= \n")
    finding = replay(str(tmp_path / "log")).finding("gpu.unchecked")
    assert "Device not supported" in finding["message"]


def test_the_program_itself_is_inspected_and_ended(replay):
    kernel = replay.kernel
    (kernel.folder / "idle.c").write_text(
        '#include <stdio.h>\n#include <unistd.h>\nint main() { puts("idle"); pause(); }\n'
    )
    kernel.run(f"%build idle.c\n%env REPLAY='{CAPTURED / 'memcheck-misaligned.log'}'")
    assert "cannot share" in kernel.error("%debug --sanitize memcheck idle")
    request = kernel.start("%run --sanitize memcheck idle")
    kernel.await_output(request, "idle")
    processes = kernel.family()
    kernel.interrupt()
    assert kernel.finish(request).codes == ["gpu.fault"]
    (group,) = kernel.run("%stacks").report["groups"]
    assert "main" in [frame["function"] for frame in group["frames"]]
    kernel.run("%kill")
    assert still_alive(processes) == []
