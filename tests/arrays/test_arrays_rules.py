"""%invariant and %diverge."""

import pytest

from arrays import launch, pictures, stop_at

GRID = "%grid --cells nx,ny --origin 0,bottom --ghost 1"
RULES = """
volume:   sum(area + 0 * u) == 1 within 1e-12
heat:     conserved sum(u * area) within 1e-12   # the box is insulated
positive: min(u) > 0
sane:     finite u
"""


def broken(cell):
    assert set(cell.codes) <= {"invariant.broken"}, cell.text
    return {finding["name"]: finding for finding in cell.report["findings"]}


def armed(kernel, fault):
    line = launch(kernel, "heat.c", "// exchanged", 3, f"10 9 6 {fault}")
    kernel.run(f"{GRID} --later")
    kernel.run(f"%%invariant --at {line}{RULES}")
    return line


def test_rules_and_halos_hold_at_every_pass_of_a_correct_run(kernel):
    line = armed(kernel, "")
    cell = kernel.run(f"%halo u --at {line}\n%continue")
    assert (cell.report["state"], cell.codes) == ("exited", [])
    assert [(rule["holds"], rule["passes"]) for rule in cell.report["rules"]] == [(True, 6)] * 4
    assert [check["result"]["passes"] for check in cell.report["checks"]] == [6, 6]
    assert len(pictures(cell)) == 1
    printed = kernel.run("%invariant --log - --match ^step $4 == 2 within 1e-11")
    assert (printed.codes, printed.report["passes"]) == ([], 6)


def test_the_job_stops_at_the_first_broken_pass(kernel):
    armed(kernel, "spike")
    for _ in range(2):
        cell = kernel.run("%continue")
        found = broken(cell)
        assert {name: finding["pass"] for name, finding in found.items()} == {
            "heat": 4,
            "positive": 4,
        }
        assert (found["positive"]["ranks"], found["positive"]["cell"]) == ([2], [3, 7])
        assert cell.report["state"] == "stopped"
        assert set(kernel.run("%print step").report["values"].values()) == {"4"}
        assert kernel.run("%continue").report["state"] == "exited"
        kernel.run("%restart")
    kernel.run("%invariant --clear")
    cell = kernel.run("%continue")
    assert (cell.report["state"], cell.codes) == ("exited", [])


def test_a_nan_breaks_every_rule_and_is_placed(kernel):
    armed(kernel, "nan")
    found = broken(kernel.run("%continue"))
    assert {name: (f["pass"], f["ranks"], f["cell"]) for name, f in found.items()} == {
        name: (4, [2], [3, 7]) for name in ["volume", "heat", "positive", "sane"]
    }


def test_rules_by_hand_and_their_mistakes(kernel):
    line = stop_at(kernel, "heat.c", "// exchanged", 3, "10 9 6 spike")
    kernel.run(GRID)
    cell = kernel.run(f"%%invariant{RULES}\nsum(ny) == rows\nny * size == rows\nu <= 3")
    assert [rule["holds"] for rule in cell.report["rules"]] == [True, None] + [True] * 5
    assert broken(kernel.run("%invariant 'r: rank < 2'"))["r"]["ranks"] == [2]
    assert kernel.run("%invariant count(u > 0) == 30 --ranks 1").codes == []
    for rule, cause in [
        ("conservd sum(u)", "did you mean `conserved`"),
        ("sum(u) = 1", "expected a comparison"),
        ("summ(u) == 1", "Did you mean `sum`"),
        ("sum(v) == 1", 'No symbol "v"'),
        ("conserved u", "did you mean sum(u)"),
        ("conserved bottom", "has several"),
        ("last(u) > 0", "--log"),
        ("u > 0 --at heat.c:9999", "9999"),
    ]:
        assert cause in kernel.error(f"%invariant {rule}"), rule

    kernel.run(f"%break {line} if step == 4\n%continue")
    assert set(broken(kernel.run(f"%%invariant{RULES}"))) == {"heat", "positive"}


def test_a_check_that_cannot_be_made_never_passes(kernel):
    line = launch(kernel, "heat.c", "// exchanged", 2, "10 9 2")
    kernel.run(f"{GRID} --later\n%invariant min(v) > 0 --at {line}")
    assert 'No symbol "v"' in kernel.error("%continue")
    assert kernel.run("%print step").report["values"] == {"0": "1", "1": "1"}
    never = kernel.line("heat.c", "= NAN")
    cell = kernel.run(f"%invariant finite u --at heat.c:{never} --continue")
    assert cell.report["passes"] == 0 and "nothing is known" in cell.text


def test_rules_read_a_fortran_log(kernel):
    lines = ["volume mass", "step: 0 0.2000E+02 1.2D+01", "step: 10 0.2000E+02 0.1201E+02"]
    (kernel.folder / "my run.out").write_text("\ufeff" + "\r\n".join(lines), newline="")
    cell = kernel.run(
        "%%invariant --log 'my run.out' --match 'step: (?<step>\\d+)'\r\n"
        "volume: $3 == 20\r\nmass: conserved $4 within 1e-9\r\nsteps: last(step) == 10\r\n"
    )
    (finding,) = broken(cell).values()
    assert (finding["name"], finding["pass"], finding["line"]) == ("mass", 2, 3)
    assert "no line matches" in kernel.error("%invariant --log 'my run.out' --match stop $2 > 0")
    assert "not a number" in kernel.error("%invariant --log 'my run.out' $2 > 0")
    assert "cannot read" in kernel.error("%invariant --log absent $2 > 0")


@pytest.fixture
def diverge(kernel):
    kernel.build("arrays/heat.c")
    kernel.run(GRID)
    return f"%diverge --at heat.c:{kernel.line('heat.c', '// exchanged')} --arrays next,u"


def test_diverge_finds_where_the_rank_count_matters(kernel, diverge):
    same = kernel.run(f"{diverge} -n 4 ./heat 10 12 6")
    assert (same.codes, same.report["passes"], same.report["state"]) == ([], 6, "exited")

    cell = kernel.run(f"{diverge} -n 4 ./heat 10 12 6 ghost")
    found = cell.finding("diverge.first-difference")
    assert (found["pass"], found["array"], found["cell"]) == (5, "u", [5, 6])
    assert (found["ranks"], found["cells"], len(pictures(cell))) == ([2], 1, 1)
    assert kernel.run("%print step --ranks 2").report["values"] == {"2": "5"}
    assert kernel.run(f"{diverge} --passes 4 -n 4 ./heat 10 12 6 ghost").codes == []


def test_diverge_compares_two_builds(kernel, diverge):
    source = (kernel.folder / "heat.c").read_text()
    kernel.write("one/heat.c", source.replace("0.2 * (", "(0.2 + 3e-17) * ("))
    kernel.write("other/heat.c", source.replace("step <= steps", "step < steps"))
    kernel.run("%build one/heat.c -o rounded\n%build other/heat.c -o shorter")
    found = kernel.run(f"{diverge} --against ./heat ./rounded 6 6 3").report["findings"]
    assert found[0]["pass"] == 2 and "rounding" in found[0]["message"]
    assert kernel.run(f"{diverge} --within 1e-12 --against ./heat ./rounded 6 6 3").codes == []
    for ways in ["./heat ./shorter", "./shorter ./heat"]:
        cell = kernel.run(f"{diverge} --against {ways} 6 6 3")
        assert cell.finding("diverge.first-difference")["pass"] == 3
