"""Inside a kernel on the virtual GPU: five blocks of 256 threads, of which 1,024 have work."""

import pytest


def value(kernel, expression):
    (text,) = set(kernel.run(f"%print {expression}").report["values"].values())
    return text


def line(kernel, marker):
    return kernel.line("scale.hip", marker)


@pytest.fixture
def scale(kernel):
    kernel.build("debug/scale.hip")
    kernel.run("%debug -n 2 ./scale")
    return kernel


def stop(kernel, marker, condition=""):
    kernel.run(f"%break scale.hip:{line(kernel, marker)} {condition}")
    return kernel.run("%continue")


def assert_right_sum(kernel):
    cell = kernel.run("%delete\n%continue")
    errors = [it for it in cell.report["findings"] if it["severity"] == "error"]
    sums = {line.split()[-1] for line in cell.stdout.splitlines()}
    assert (sums, errors) == ({"1047552"}, [])


def test_a_condition_picks_one_thread_and_the_stack_goes_on_to_the_host(scale):
    assert (
        "block 3, thread 255 (wavefront 3, lane 63)" in stop(scale, "@store", "if i == 1023").text
    )
    assert [value(scale, it) for it in ["a * x", "blockIdx.x", "tile[7]"]] == ["2046", "3", "775"]
    (group,) = scale.run("%stacks").report["groups"]
    lines = [frame["line"] for frame in group["frames"] if frame["file"]]
    assert lines == [line(scale, "@store"), line(scale, "@launch")]
    assert scale.run("%frame up\n%print n").report["values"]["0"] == "1024"
    assert_right_sum(scale)


def test_a_breakpoint_stops_once_for_each_wavefront(scale):
    stop(scale, "@store")
    seen = [value(scale, "i")] + [value(scale, "i") for _ in range(4) if scale.run("%continue")]
    assert seen == ["0", "64", "128", "192", "256"]


def test_threads_shows_the_grid_and_each_wavefront(scale):
    stop(scale, "@store", "if i == 320")
    cell = scale.run("%threads")
    gpu = cell.report["threads"]["0"]["gpu"]
    assert (gpu["threads"], gpu["wavefronts"], gpu["block"], gpu["thread"]) == (1280, 20, 1, 64)
    rows = [row.split() for row in cell.text.splitlines()]
    assert ["0", "all", "all", "finished"] in rows
    assert ["1", "3", "192-255", f"scale.hip:{line(scale, '@store')}"] in rows
    assert ["2", "to", "4", "all", "all", "not", "started"] in rows


def test_the_focus_moves_within_the_block_and_on_to_later_ones(scale):
    stop(scale, "@store")
    for thread in ["200", "5", "0", "63"]:
        assert not scale.run(f"%focus --thread {thread}").report["ran_on"]
        assert [value(scale, it) for it in ["i", "x", "threadIdx.x"]] == [thread] * 3

    cell = scale.run("%focus --block 2 --thread 130")
    assert "running on" in cell.text
    assert cell.report["focus"][0]["line"] == line(scale, "@store")
    assert scale.run("%locals").report["variables"]["x"]["1"] == "642"

    assert "has finished" in scale.run("%focus --block 1").text
    assert "no block 5" in scale.error("%focus --block 5")
    assert value(scale, "i") == "642"

    # No thread of the last block comes to the line.
    scale.run("%focus --block 4 --thread 0")
    assert value(scale, "i") == "1024"
    assert_right_sum(scale)


def test_steps_follow_the_thread_in_focus(scale):
    stop(scale, "@index")
    scale.run("%focus --thread 70\n%next\n%next\n%next\n%next")
    assert (value(scale, "i"), value(scale, "tile[255]")) == ("70", "255")
    (inside,) = scale.run("%next\n%step").report["stops"]
    assert (inside["line"], inside["gpu"]["thread"]) == (line(scale, "@weigh"), 70)
    assert "returned 140" in scale.run("%finish").text
    assert scale.run("%finish").report["stops"][0]["function"] == "main"
    assert_right_sum(scale)


def test_a_kernel_is_a_function_to_break_on_and_to_trace_in(scale):
    scale.run(f"%break scale\n%trace scale.hip:{line(scale, '@weigh')} x if threadIdx.x == 3")
    (entry,) = scale.run("%continue").report["stops"]
    assert (entry["line"], entry["gpu"]["thread"]) == (line(scale, "@index"), 0)
    rows = scale.run("%delete 1\n%continue").report["trace"]
    assert [row["values"]["x"] for row in rows if row["rank"] == 0] == ["3", "259", "515", "771"]
