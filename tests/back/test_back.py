"""`%back` from each kind of halt, to each kind of place."""

import pytest

from harness import MPIS


def at(kernel, marker, file="count.c"):
    return f"{file}:{kernel.line(file, marker)}"


def place(cell):
    stop = cell.report["stops"][0]
    return f"{stop['file']}:{stop['line']}"


def values(kernel, expression):
    return list(kernel.run(f"%print {expression}").report["values"].values())


@pytest.fixture
def counting(kernel):
    kernel.build("back/count.c")
    return kernel


@pytest.mark.parametrize("mpi", MPIS)
def test_it_goes_to_each_earlier_hit_then_to_the_start_and_forwards_again(kernel, mpi):
    kernel.build("back/count.c", options=f"--mpi {mpi}")
    kernel.run(f"%debug -n 2 ./count\n%break {at(kernel, 'ADD')}")
    printed = kernel.run("%continue\n%continue\n%continue").stdout
    assert printed == "[0] step 1: 6\n[0] step 2: 16\n"
    for step in (2, 1):
        cell = kernel.run("%back")
        assert (cell.stdout, cell.report["past"], cell.codes) == ("", "same", [])
        assert f"Ranks 0-1 stopped at breakpoint 1 (hit {step})" in cell.text
        assert values(kernel, "step") == [str(step)] * 2
    assert kernel.run("%back").report["stops"][0]["reason"] == "start"
    cell = kernel.run("%continue\n%continue\n%continue\n%continue")
    assert "(hit 4)" in cell.text
    assert cell.stdout == "[0] step 3: 30\n"
    kernel.run("%back")
    assert values(kernel, "total") == ["16"] * 2


def test_a_step_back_undoes_a_step_and_enters_what_was_called(counting):
    kernel = counting
    kernel.run(f"%debug -n 2 ./count\n%break {at(kernel, 'ADD')} --hit 4\n%continue\n%next")
    assert values(kernel, "total") == ["48"] * 2
    assert place(kernel.run("%back --step")) == at(kernel, "ADD")
    assert values(kernel, "total") == ["30"] * 2
    assert place(kernel.run("%back --step")) == at(kernel, "REDUCE")
    assert place(kernel.run("%next")) == at(kernel, "ADD")

    kernel.run(f"%back --at {at(kernel, 'MINE')} --hit 2\n%next")
    assert kernel.run("%back --step").report["stops"][0]["function"] == "twice"
    assert values(kernel, "y") == ["4", "6"]
    assert place(kernel.run("%back --stop")) == at(kernel, "MINE")


def test_a_hit_that_was_skipped_or_not_yet_asked_for_is_found(counting):
    kernel = counting
    kernel.run(f"%debug -n 2 ./count\n%break {at(kernel, 'ADD')} --hit 7\n%continue")
    assert "(hit 6)" in kernel.run("%back").text
    kernel.run(f"%delete 1\n%break {at(kernel, 'FLAT')}")
    for hit, index in [(48, "7"), (47, "6"), (46, "5"), (45, "4")]:
        assert f"(hit {hit})" in kernel.run("%back").text
        assert values(kernel, "i") == [index] * 2
    kernel.run(f"%delete 2\n%break {at(kernel, 'DOUBLING')} if x == 3 --ranks 1\n%back")
    assert kernel.run("%print x --ranks 1").report["values"] == {"1": "3"}


@pytest.mark.parametrize(
    ("mode", "code", "before"),
    [("crash", "crash.signal", "PLACE"), ("hang", "mpi.deadlock", "TAG")],
)
def test_it_goes_back_from_a_crash_or_a_deadlock_and_comes_to_it_again(
    counting, mode, code, before
):
    kernel = counting
    offer = kernel.run(f"%run -n 2 ./count {mode}").finding(code)["back"]
    assert place(kernel.run(offer)) == at(kernel, before)
    assert kernel.run("%print step --ranks 1").report["values"] == {"1": "6"}
    cell = kernel.run("%continue")
    assert (cell.codes, cell.stdout) == ([code], "")
    kernel.run(f"%break {at(kernel, 'MINE')}\n%back")
    assert kernel.run("%print step --ranks 1").report["values"] == {"1": "6"}


def test_it_goes_back_from_the_end(counting):
    kernel = counting
    kernel.run("%run -n 2 ./count")
    kernel.run(f"%back --at {at(kernel, 'ADD')}")
    assert values(kernel, "step") == ["10"] * 2
    assert kernel.run("%continue").report["state"] == "exited"
    assert kernel.run("%back --step").report["stops"][0]["line"] >= kernel.line("count.c", "LAST")
    kernel.run(f"%back --at {at(kernel, 'FLAT')} --hit 20 --ranks 1")
    assert kernel.run("%print 10 * step + i --ranks 1").report["values"] == {"1": "33"}


def test_a_finding_offers_the_cell_that_goes_there(counting):
    kernel = counting
    cell = kernel.run("%run -n 2 ./count nan")
    offer = cell.finding("value.nan")["back"]
    assert f"`{offer}` goes back" in cell.text
    assert place(kernel.run(offer)) == at(kernel, "ROOT")
    assert kernel.run("%print room").report["values"] == {"1": "-1"}
    assert "It has value.nan" in kernel.error("%back --finding gpu.race")


def test_why_goes_to_the_very_store_among_many_of_the_same_value(counting):
    kernel = counting
    kernel.run(f"%debug -n 2 ./count\n%break {at(kernel, 'ADD')} --hit 3\n%continue\n%delete 1")
    assert place(kernel.run("%why cells[5] --go --ranks 1")) == at(kernel, "FLAT")
    assert values(kernel, "10 * step + i") == ["35"]
    assert place(kernel.run("%why mine --go")) == at(kernel, "MINE")
    assert place(kernel.run("%why total --go")) == at(kernel, "ADD")
    assert values(kernel, "step") == ["2"]


def test_a_change_by_hand_starts_a_new_past(counting):
    kernel = counting
    kernel.run(f"%debug -n 2 ./count\n%break {at(kernel, 'MINE')}")
    kernel.run("%continue\n" * 4 + "%back\n%back")
    assert "starts a new past" in kernel.run("%print scale = 10").text
    assert "new past" not in kernel.run("%print twice(4)").text
    assert kernel.run("%continue\n%continue").stdout == "[0] step 2: 106\n[0] step 3: 246\n"
    cell = kernel.run("%back")
    assert (cell.report["past"], cell.stdout) == ("same", "")
    assert values(kernel, "total") == ["106"] * 2
    assert "undone" in kernel.run("%back\n%back").text
    assert values(kernel, "scale") == ["1"] * 2
    assert kernel.run("%continue\n%continue").codes == []


def test_a_watchpoint_is_a_hit_too(counting):
    kernel = counting
    kernel.run(f"%debug ./count\n%break {at(kernel, 'MINE')}\n%continue\n%delete 1\n%watch total")
    kernel.run("%continue\n%continue\n%continue\n%back")
    assert values(kernel, "total") == ["6"]


def test_a_program_without_history_goes_back_by_hits(kernel):
    kernel.build("back/count.c", options="--no-check")
    kernel.run(f"%debug -n 2 ./count\n%break {at(kernel, 'ADD')}\n%continue\n%continue")
    kernel.run("%print scale = 10\n%continue\n%continue\n%next")
    assert "no history" in kernel.error("%back --step")
    assert "(hit 4)" in kernel.run("%back").text
    assert "(hit 3)" in kernel.run("%back").text
    assert values(kernel, "sum") == ["140"] * 2
    kernel.run(f"%run -n 2 ./count crash\n%break {at(kernel, 'PLACE')}\n%back")
    assert kernel.run("%print step --ranks 1").report["values"] == {"1": "6"}


def test_a_place_that_does_not_exist_costs_nothing(counting):
    kernel = counting
    assert "no job" in kernel.error("%back")
    kernel.run(f"%debug -n 2 ./count\n%break {at(kernel, 'ADD')} --hit 3\n%continue")
    for wish, why in [
        ("--at nowhere.c:3", "nowhere.c"),
        (f"--at {at(kernel, 'ADD')} --hit 99", "pass 99"),
        (f"--at {at(kernel, 'LAST')}", "has not passed"),
        ("--step --ranks 7", "no rank 7"),
    ]:
        assert why in kernel.error(f"%back {wish}")
        assert values(kernel, "step") == ["3"] * 2
    kernel.edit("count.c", "2 * x", "3 * x")
    kernel.run("%build count.c")
    assert "has been built again" in kernel.error("%back")
    assert values(kernel, "step") == ["3"] * 2
    kernel.run("%run --no-record ./count")
    assert "not recorded" in kernel.error("%back")


@pytest.mark.parametrize("source", ["chance.cpp", "chance.f90"])
def test_clocks_seeds_and_input_are_as_they_were(kernel, source):
    kernel.build(f"back/{source}", options="-fopenmp")
    kernel.write("in", "1.5\n")
    kernel.run(f"%debug ./chance < in\n%break {at(kernel, 'SEEN', source)}\n%continue")
    first = values(kernel, "seen")
    kernel.write("in", "2.5\n")
    kernel.run("%next\n%back")
    assert values(kernel, "seen") == first
    kernel.run("%restart\n%continue")
    assert values(kernel, "seen") != first


@pytest.mark.parametrize("mode", ["values", "course", "output"])
def test_a_run_that_strays_is_not_called_the_past(kernel, mode):
    kernel.build("back/stray.c")
    reduce = at(kernel, "REDUCE", "stray.c")
    kernel.run(f"%run -n 2 ./stray {mode}")
    assert kernel.run(f"%back --at {reduce} --hit 2").report["past"] == "same"
    cell = kernel.run(f"%back --at {reduce} --hit 5")
    assert (cell.report["past"], cell.codes[0]) == ("other", "replay.strayed")
    assert cell.text.startswith("This is another run, and not the past.")
    finding = cell.report["findings"][0]
    assert finding["in"] == ("course" if mode == "course" else "values")
    if mode == "output":
        assert "has printed `noise" in finding["symptom"]
    else:
        assert f"{finding['file']}:{finding['line']}" in (reduce, at(kernel, "int step", "stray.c"))


def test_openmp_threads_keep_their_own_places(kernel):
    kernel.build("back/team.c", options="-fopenmp")
    kernel.run(f"%debug ./team\n%break {at(kernel, 'AFTER', 'team.c')} --hit 15\n%continue")
    cell = kernel.run("%back")
    assert (cell.report["past"], values(kernel, "step")) == ("unproven", ["14"])
    assert "order of its threads" in cell.text
    assert place(kernel.run("%why u[40] --go")) == at(kernel, "SHARE", "team.c")
    assert values(kernel, "100 * thread + i") + values(kernel, "u[40]") == ["240", "27"]
    kernel.run("%back --step\n%back --step\n%back --step")
    assert values(kernel, "i") == ["39"]
