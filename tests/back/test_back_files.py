"""A second run sees the files that the first did, and leaves them as one run would."""

import shutil

import pytest

from harness import haloscope
from waiting import eventually

AFTER_ONE_RUN = {"log": "old\n6\n7\n8\n9\n", "restart": "9\n", "result": "10\n"}


def files(kernel):
    others = ["input", "restart.c", "solver"]
    return {
        it.name: it.read_text()
        for it in kernel.folder.iterdir()
        if it.name not in others and it.is_file()
    }


def hidden(kernel):
    return [it.name for it in kernel.folder.glob(".haloscope*")]


@pytest.fixture
def gone_back(kernel):
    kernel.build("back/restart.c", options="-o solver")
    kernel.write("input", "4\n")
    kernel.run("!echo 5 > restart; echo old > log")
    kernel.run("%run ./solver")
    assert files(kernel) == AFTER_ONE_RUN
    kernel.write("input", "2\n")
    kernel.run(f"%back --at restart.c:{kernel.line('restart.c', 'STEP')} --hit 3")
    return kernel


def test_inputs_and_outputs_are_as_they_were_then(gone_back):
    assert gone_back.run("%print 10 * step + steps").report["values"] == {"0": "84"}
    assert files(gone_back) == {"log": "old\n6\n7\n", "restart": "7\n"}
    assert gone_back.read("input") == "2\n"


@pytest.mark.parametrize("then", ["%continue", "%kill", "%back\n%kill", "%run true"])
def test_whatever_follows_leaves_one_whole_run(gone_back, then):
    gone_back.run(then)
    assert (files(gone_back), hidden(gone_back)) == (AFTER_ONE_RUN, [])


def test_a_kernel_that_is_killed_in_the_past_loses_nothing(gone_back):
    gone_back.process.kill()
    eventually(lambda: not hidden(gone_back))
    assert files(gone_back) == AFTER_ONE_RUN


def test_a_new_past_leaves_its_own_files(gone_back):
    gone_back.run("%print steps = 3\n%continue")
    assert files(gone_back) == {"log": "old\n6\n7\n8\n", "restart": "8\n", "result": "9\n"}
    assert hidden(gone_back) == []


@pytest.mark.parametrize(("then", "kept"), [("%kill", "restart"), ("%back", "restart.before-back")])
def test_an_edit_to_an_output_is_never_lost(gone_back, then, kept):
    gone_back.write("restart", "mine\n")
    gone_back.run(then)
    assert gone_back.read(kept) == "mine\n"


def test_a_run_that_gets_further_than_the_first_keeps_its_files(kernel):
    kernel.build("back/restart.c", options="-o solver")
    kernel.write("input", "9\n")
    kernel.write("log", "long\n" * 300_000)
    kernel.run(f"%debug ./solver\n%break restart.c:{kernel.line('restart.c', 'STEP')}")
    kernel.run("%continue\n" * 3 + "%back\n" + "%continue\n" * 3 + "%kill")
    assert files(kernel) == {"log": "long\n" * 300_000 + "1\n2\n3\n4\n", "restart": "4\n"}


def test_an_export_goes_back_too(gone_back, tmp_path):
    gone_back.run("%print step\n%continue\n!cat log\n%export past.ipynb")
    shutil.copy(gone_back.folder / "past.ipynb", tmp_path)
    assert "all results agree" in haloscope("verify", "past.ipynb", cwd=tmp_path).stdout
