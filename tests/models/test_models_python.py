"""Python ranks, with mpi4py and NumPy from PyPI."""

import sys
import time

import pytest

GRID = '%grid --cells nx,ny --origin "0,rank * ny" --ghost 0,1 --periodic y --later'


@pytest.fixture
def ring(kernel):
    kernel.copy("models/ring.py")
    return kernel


def start(kernel, magic, fault=""):
    return kernel.run(f"%{magic} -n 2 {sys.executable} ring.py {fault}")


def at(kernel, mark):
    return f"ring.py:{kernel.line('ring.py', mark)}"


def place(finding):
    return f"{finding['file']}:{finding['line']}"


def values(kernel, expression):
    return kernel.run(f"%print {expression}").report["values"]


def test_a_right_script_is_clean_although_it_catches_an_exit(ring):
    cell = start(ring, "run")
    assert (cell.stdout, cell.codes) == ("[0-1] 16920.0\n", [])
    assert "unchecked" not in cell.report


def test_a_deadlock_has_pythons_lines_frames_and_values(ring):
    finding = start(ring, "run", "tag").finding("mpi.deadlock")
    assert (place(finding), finding["severity"]) == (at(ring, "# upwards"), "error")
    stacks = ring.run("%stacks").text
    assert f"exchange  {at(ring, '# downwards')}" in stacks and at(ring, "# loop") in stacks
    assert "MPI_Sendrecv" in stacks and "PyEval" not in stacks
    assert values(ring, "tag + step") == {"0": "2", "1": "9"}
    assert "float64 [6, 6]" in ring.run("%locals").text
    assert "NameError" in ring.error("%print nothing")


@pytest.mark.parametrize(
    ("fault", "mark", "said"),
    [("raise", "# raises", "ValueError: step 2 is too far"), ("exit", "# leaves", "code 3")],
)
def test_a_rank_that_leaves_is_frozen_where_it_did(ring, fault, mark, said):
    finding = start(ring, "run", fault).finding("run.exit")
    assert (place(finding), finding["ranks"]) == (at(ring, mark), [1])
    assert said in finding["message"]
    assert values(ring, "--ranks 1 step") == {"1": "2"}


def test_a_script_that_spins_can_be_interrupted_and_asked(ring):
    request = ring.start(f"%run -n 2 {sys.executable} ring.py spin")
    time.sleep(4)
    ring.interrupt()
    ring.finish(request)
    assert "relax  ring.py:" in ring.run("%stacks").text
    assert values(ring, "step") == {"0": "2", "1": "2"}


def test_breakpoints_steps_and_traces(ring):
    assert "at the start" in start(ring, "debug").text
    ring.run(f"%trace {at(ring, '# long')} step")
    ring.run("%break exchange if step == 2")
    cell = ring.run("%continue")
    assert "Ranks 0-1 stopped at breakpoint 2 (hit 1), in `exchange`" in cell.text
    # Once for each pass, though Python comes back to a long statement's first line.
    assert [row["values"]["step"] for row in cell.report["trace"] if row["rank"] == 0] == ["0", "1"]
    assert f"at ring.py:{ring.line('ring.py', 'tag = ')}" in ring.run("%next").text
    assert at(ring, "# exchanged") in ring.run("%finish").text
    assert "Ranks 0-1 stopped in `relax`" in ring.run("%step").text
    assert "no code" in ring.error("%break ring.py:999")
    assert "cannot be watched" in ring.error("%watch step")
    assert "no history" in ring.error("%why u[1, 1]")
    assert ring.run("%continue").report["state"] == "exited"


def test_numpy_arrays_in_views_halos_and_rules(ring):
    start(ring, "debug", "row")
    ring.run(f"{GRID}\n%halo u --at {at(ring, '# exchanged')}")
    findings = ring.run("%continue").report["findings"]
    assert {(it["code"], it["side"], it["cells"]) for it in findings} == {
        ("halo.mismatch", "y-", 6)
    }
    view = ring.run("%view u")
    assert view.report["max"]["value"] == 705 and "u[4,5] on rank 1" in view.text

    ring.run("%halo --clear")
    start(ring, "debug", "gain")
    ring.run(f"%invariant sum(u) == 16920 --at {at(ring, '# exchanged')}")
    assert ring.run("%continue").finding("invariant.broken")["pass"] == 2


def test_a_script_runs_by_its_first_line_and_beside_a_module_of_a_standard_name(kernel):
    kernel.write("json.py", "raise RuntimeError('the user has one too')\n")
    kernel.write("job.py", f"#!{sys.executable}\nx = 3\nprint(1 / (x - 3))\n")
    finding = kernel.run("%run ./job.py").finding("run.exit")
    assert (finding["line"], values(kernel, "x")) == (3, {"0": "3"})
