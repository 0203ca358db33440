"""Checks at a line that is passed many times, where the ranks stay without gdb."""

import pytest

from harness import role, still_alive

STEPS, SPOILED = 400, 333
SOURCES = {"swap.c": ("u", "--origin 0"), "swap.f90": ("box%u", "--origin 1")}


def debug(kernel, file):
    kernel.build(f"arrays/{file}")
    line = f"{file}:{kernel.line(file, 'CHECKED')}"
    array, origin = SOURCES[file]
    kernel.run(f"%debug ./swap {STEPS} {SPOILED}\n%break {line}\n%continue\n%delete")
    kernel.run(f"%grid --cells n {origin}")
    return array, line


def step(kernel):
    return int(kernel.run("%print step").report["values"]["0"])


def gdbs_waits(kernel):
    (gdb,) = [it for it in kernel.family() if role(it) == "gdb"]
    return gdb.num_ctx_switches().voluntary


@pytest.mark.parametrize("file", SOURCES)
def test_an_array_is_followed_as_it_is_swapped_and_moved(kernel, file):
    array, line = debug(kernel, file)
    kernel.run(f"%invariant max({array}) == step --at {line}")
    before = gdbs_waits(kernel)
    cell = kernel.run("%continue")
    assert gdbs_waits(kernel) - before < STEPS, "gdb has had a part in each pass"
    assert cell.finding("invariant.broken")["pass"] == SPOILED
    assert step(kernel) == SPOILED
    kernel.run("%invariant --clear\n%next")
    assert step(kernel) == SPOILED
    assert kernel.run("%continue").report["state"] == "exited"


def test_a_breakpoint_that_joins_the_line_stops_after_the_check_of_that_pass(kernel):
    array, line = debug(kernel, "swap.c")
    late = f"swap.c:{kernel.line('swap.c', 'LATER')}"
    kernel.run(f"%invariant finite {array} --at {line}\n%break {late} if step == 50\n%continue")
    for wanted in [51, 90]:
        report = kernel.run(f"%delete\n%break {line} if step == {wanted}\n%continue").report
        assert (step(kernel), report["checks"][0]["result"]["passes"]) == (wanted, wanted)
    report = kernel.run("%delete\n%continue").report
    assert report["checks"][0]["result"]["passes"] == STEPS


def test_every_seventh_pass(kernel):
    array, line = debug(kernel, "swap.c")
    cell = kernel.run(
        f"%invariant max({array}) <= step - (step > 200) --at {line} --every 7 --continue"
    )
    assert cell.finding("invariant.broken")["pass"] == step(kernel) == 204


def test_interrupts_lose_no_pass_and_count_none_twice(kernel):
    array, line = debug(kernel, "swap.c")
    kernel.run(f"%gdb set var steps = 30000\n%invariant finite {array} --at {line}")
    for _ in range(8):
        kernel.run_for("%continue", 0.05)
    late = f"swap.c:{kernel.line('swap.c', 'LATER')}"
    report = kernel.run(f"%break {late} --hit 30\n%continue").report
    assert report["checks"][0]["result"]["passes"] == step(kernel)
    family = kernel.family()
    kernel.run("%kill")
    assert not still_alive(family)
