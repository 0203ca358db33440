"""Each checker of the virtual GPU, on faulty programs and on innocent ones that resemble them."""

import pytest

from harness import Kernel


@pytest.fixture(scope="module", params=["clang-19", "clang-22"])
def faults(tmp_path_factory, request):
    with Kernel(tmp_path_factory.mktemp("faults")) as kernel:
        kernel.run(f"%env HALOSCOPE_CLANG=/usr/bin/{request.param}")
        kernel.copy("gpu/support.h")
        kernel.build("gpu/faults.hip")
        yield kernel


# The case, the code, the marker of its line, and fields of the finding.
FAULTS = [
    ("one_byte_too_far", "out-of-bounds", "fill", {"offset": 100, "thread": [100, 0, 0]}),
    ("before_the_start", "out-of-bounds", "fill", {"offset": -24, "size": 800, "count": 3}),
    ("far_beyond_and_harmless", "out-of-bounds", "fill", {"count": 99000, "block": [3, 0, 0]}),
    ("host_pointer", "out-of-bounds", "fill", {"kernel": "fill<int>"}),
    ("copy_too_long", "out-of-bounds", "long copy", {"bytes": 41, "size": 40}),
    ("static_shared_too_small", "out-of-bounds", "static shared", {"variable": "tile"}),
    ("dynamic_shared_in_elements", "out-of-bounds", "dynamic shared", {"index": 16}),
    ("kernel_after_free", "use-after-free", "fill", {"count": 64}),
    ("freed_twice", "use-after-free", "second free", {}),
    ("never_written", "uninitialized", "accumulate", {"index": 100, "count": 28}),
    ("shared_from_an_earlier_block", "uninitialized", "stale shared", {"block": [1, 0, 0]}),
    ("grid_rounded_down", "uninitialized", "copy back", {"indices": list(range(960, 1000))}),
    ("missing_barrier", "race", "racing write", {"other_thread": [63, 0, 0]}),
    ("blocks_add_without_atomics", "race", "global count", {"other_block": [0, 0, 0]}),
    ("lanes_add_without_atomics", "race", "global count", {}),
    ("lanes_add_to_shared", "race", "shared count", {"variable": "total"}),
    ("atomics_before_the_reset_is_seen", "race", "early atomic", {"thread": [64, 0, 0]}),
    ("barrier_in_a_branch", "barrier-divergence", "half barrier", {"arrived": 64}),
    ("barrier_in_each_branch", "barrier-divergence", "even barrier", {"thread": [1, 0, 0]}),
    ("host_reads_device", "host-access", "host read", {"offset": 12, "severity": "warning"}),
    ("host_reads_before_the_copy_lands", "missing-sync", "early read", {"offset": 20}),
    ("host_overwrites_what_is_being_sent", "missing-sync", "early write", {"offset": 4}),
    ("host_reads_managed_after_a_launch", "missing-sync", "managed read", {"pending": "fill<int>"}),
    ("kernel_in_another_stream", "missing-sync", "accumulate", {"pending": "hipMemcpyAsync"}),
    ("copy_ignores_a_non_blocking_stream", "missing-sync", "copy back", {}),
    ("ignored_launch_error", "launch-failed", "big block", {"kernel": "fill<int>"}),
]


@pytest.mark.parametrize(("case", "code", "marker", "fields"), FAULTS, ids=[e[0] for e in FAULTS])
def test_a_fault_is_found_and_the_program_carries_on(faults, case, code, marker, fields):
    cell = faults.run(f"%run faults {case}")
    assert f"ok {case}" in cell.stdout
    assert cell.codes == [f"gpu.{code}"], cell.text
    expected = {"severity": "error", "line": faults.line("faults.hip", f"// {marker}"), **fields}
    finding = cell.finding(f"gpu.{code}")
    assert {name: finding.get(name) for name in expected} == expected


@pytest.mark.parametrize(
    "case",
    [
        "innocent_pointer_before_the_start",
        "innocent_padding",
        "innocent_same_value_and_neighbouring_bytes",
        "innocent_barrier_in_a_uniform_branch",
        "innocent_default_stream_waits",
    ],
)
def test_an_innocent_program_gets_no_finding(faults, case):
    cell = faults.run(f"%run faults {case}")
    assert (f"ok {case}" in cell.stdout, cell.codes) == (True, [])


def test_a_buffer_rounded_up_is_only_a_warning(faults):
    cell = faults.run("%run faults buffer_rounded_up")
    assert cell.finding("gpu.uninitialized")["severity"] == "warning"


@pytest.mark.parametrize(
    ("case", "markers"),
    [("kernel_after_free", ["allocation", "first free"]), ("missing_barrier", ["racing read"])],
)
def test_a_finding_shows_the_other_places(faults, case, markers):
    text = faults.run(f"%run faults {case}").text
    for marker in markers:
        assert f"faults.hip:{faults.line('faults.hip', f'// {marker}')}" in text


def test_a_failed_launch_is_not_lost_in_a_crash(faults):
    cell = faults.run("%run faults ignored_launch_error_then_abort")
    assert cell.report["state"] == "crashed"
    assert cell.finding("gpu.launch-failed")["line"] == faults.line("faults.hip", "// much shared")


def test_a_failed_assertion_stops_at_its_line(faults):
    cell = faults.run("%run faults failed_assertion")
    assert "threadIdx.x < limit" in cell.stderr
    assert cell.finding("crash.signal")["line"] == faults.line("faults.hip", "// assertion")


def test_without_checks_only_launches_are_judged(faults):
    cases = "one_byte_too_far missing_barrier host_reads_device ignored_launch_error"
    assert faults.run(f"%run --no-check faults {cases}").codes == ["gpu.launch-failed"]


def test_a_device_that_shares_memory_with_the_host_allows_both_directions(faults):
    try:
        faults.run("%env HALOSCOPE_GPU_UNIFIED=1")
        assert faults.run("%run faults host_reads_device").codes == []
        cell = faults.run("%run faults host_pointer")
        assert ("expected host[0] == 0" in cell.stdout, cell.codes) == (True, [])
    finally:
        faults.run("%env HALOSCOPE_GPU_UNIFIED=0")
