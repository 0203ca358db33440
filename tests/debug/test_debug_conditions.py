"""Conditions, skipped hits and tracepoints that the ranks pass by themselves.

With gdb at every pass, the long runs here would take many times the tests' patience.
"""

import pytest

from harness import role

MANY = 3_000_000
IN_CPP = [
    "i == 500",
    "i % 97 == 96 && kind == ODD || i == 3",
    "mesh.u[i % 8] != mesh.u[i % 8]",
    "mesh.u[(i + 7) % 8] > 240 && !(x <= 246.5)",
    "mesh.none && mesh.none->width == 1 || i >= 998",
    "mesh.cells[i % 3][i % 4].mark == 255",
    "mesh.cells[2][3].heat >= 98.3f",
    "f == 0.5",
    "f * 3 == 2.1f",
    "u - 3 > 2000",
    "-i / 100 == -9 && (i & 31) == (5 ^ 2 | 16)",
    "*mesh.u == 197 && total > mesh.width * 1e3",
]
IN_FORTRAN = [
    "i == wanted",
    "I.eq.500.or.mod(i,333)==0",
    "u(j, k) > 997 .and. .not. (k /= 1)",
    "fixed(j, k) == 640d0",
    "abs(300 - section(k)) < 2.5",
    "boxes(2)%v(k, j) / boxes(1)%width == 20",
    "f > 99.85",
]


def debug(kernel, file, count, options=""):
    kernel.build(f"debug/{file}", options=f"{options} -o passes")
    kernel.run(f"%debug ./passes {count}")
    return lambda marker: f"{file}:{kernel.line(file, marker)}"


def traced(kernel, place, what, condition):
    kernel.run(f"%restart\n%delete\n%trace {place} {what} if {condition}")
    rows = kernel.run("%continue").report["trace"]
    return [(row["hit"], row["values"]) for row in rows]


def printed(kernel, expression):
    return kernel.run(f"%print {expression}").report["values"]["0"]


@pytest.mark.parametrize(
    ("file", "what", "conditions"),
    [
        ("passes.cpp", "i, x, f, u, mesh.u[i % 8], -f / 3", IN_CPP),
        ("passes.f90", "i, f, u(j,k), section(k)", IN_FORTRAN),
    ],
)
def test_a_rank_finds_what_gdb_finds(kernel, file, what, conditions):
    # Without history there are no ticks, and gdb does it all.
    place = debug(kernel, file, 1000, "--no-check")("PASS")
    gdbs = [traced(kernel, place, what, condition) for condition in conditions]
    debug(kernel, file, 1000)
    for condition, expected in zip(conditions, gdbs, strict=True):
        assert expected and traced(kernel, place, what, condition) == expected, condition


@pytest.mark.parametrize(
    ("file", "conditions"), [("passes.cpp", IN_CPP), ("passes.f90", IN_FORTRAN)]
)
def test_no_form_of_condition_is_left_to_gdb(kernel, file, conditions):
    at = debug(kernel, file, MANY // 10)
    never = "({}) && i < 0" if file.endswith("cpp") else "({}) .and. i < 0"
    for condition in conditions:
        kernel.run(f"%break {at('PASS')} if {never.format(condition)}")
        assert kernel.run("%continue", timeout=30).report["state"] == "exited", condition
        kernel.run("%delete\n%restart")


def test_a_late_stop_can_be_stepped_from_gone_back_from_and_counted(kernel):
    at = debug(kernel, "passes.cpp", MANY)
    kernel.run(f"%break {at('PASS')} if i % 1000000 == 999999\n%continue\n%continue")
    assert printed(kernel, "i") == "1999999"
    assert kernel.run("%step").report["stops"][0]["function"] == "Mesh::visit"
    kernel.run("%continue")
    assert printed(kernel, "i") == "2999999"
    assert kernel.run("%break").report["breakpoints"][0]["hits"] == {"0": 3}
    for pass_ in ["1999999", "999999"]:
        kernel.run("%back")
        assert printed(kernel, "i") == pass_
    assert kernel.run("%delete\n%continue").report["exit_codes"] == {"0": 0}


def test_skipped_hits_are_counted_exactly(kernel):
    at = debug(kernel, "passes.cpp", MANY)
    kernel.run(f"%break {at('METHOD')} --hit 1000000 --every 700000 if width == 7")
    for i in [999_999, 1_699_999]:
        kernel.run("%continue")
        assert printed(kernel, "i") == str(i)
    kernel.run(f"%delete\n%restart\n%break {at('PASS')} --hit 500000\n%continue")
    for i in [499_998, 499_997, 499_996]:
        kernel.run("%back")
        assert printed(kernel, "i") == str(i)


def test_a_tracepoint_keeps_its_last_rows_past_the_end_of_the_rank(kernel):
    at = debug(kernel, "passes.cpp", MANY // 10)
    rows = kernel.run(f"%trace {at('PASS')} i\n%continue").report["trace"]
    assert len(rows) == 20_000 and rows[-1]["hit"] == MANY // 10
    assert all(row["values"] == {"i": str(row["hit"] - 1)} for row in rows)


def test_threads_templates_and_a_condition_that_fails_late(kernel):
    at = debug(kernel, "passes.cpp", 2000)
    kernel.run(f"%trace {at('TEAM')} j if j % 1000 == 0\n%trace {at('TEMPLATE')} x if x == 100")
    kernel.run(f"%break {at('PASS')} if i == 1500 && mesh.none->width == 1")
    cell = kernel.run("%continue")
    assert "condition failed" in cell.text and printed(kernel, "i") == "1500"
    assert len(cell.report["trace"]) == 2
    rows = kernel.run("%continue").report["trace"]
    assert sorted(int(row["values"]["j"]) for row in rows) == list(range(0, 30000, 1000))


def test_a_kernels_nan_is_found_in_the_last_step(kernel):
    at = debug(kernel, "passes.hip", 100)
    kernel.run(f"%break {at('PASS')} if u[i] != u[i] && threadIdx.x > 3\n%continue", timeout=60)
    assert [printed(kernel, it) for it in ["step", "i"]] == ["100", "3000"]
    # A wavefront is one hit.
    kernel.run(f"%delete\n%restart\n%break {at('PASS')} --hit {64 * 50 + 2}\n%continue", timeout=60)
    assert [printed(kernel, it) for it in ["step", "i"]] == ["51", "64"]


def test_more_ranks_than_one_gdb_takes(kernel):
    kernel.build("faults/steps.c")
    line = kernel.line("steps.c", "// each step")
    kernel.run(f"%debug -n 18 ./steps 9\n%break steps.c:{line} if step == 3\n%continue")
    assert [role(it) for it in kernel.family()].count("gdb") == 2
    values = kernel.run("%print 100 * step + rank").report["values"]
    assert values == {str(rank): str(300 + rank) for rank in range(18)}
    (group,) = kernel.run("%next\n%stacks").report["groups"]
    assert len(group["ranks"]) == 18 and group["frames"][0]["line"] == line + 1
    assert kernel.run("%delete\n%continue").report["state"] == "exited"


def test_a_pause_in_the_midst_of_a_condition_is_at_its_line(kernel):
    place = debug(kernel, "passes.cpp", 10**9)("PASS")
    kernel.run(f"%break {place} if mesh.u[i % 8] < -1e300")
    lines = []
    for _ in range(16):
        kernel.run_for("%continue", 0.1)
        (group,) = kernel.run("%stacks").report["groups"]
        lines.append(next(it["line"] for it in group["frames"] if it["line"]))
        assert kernel.run("%next").report["state"] == "stopped"
    # The condition takes most of the time.
    assert lines.count(kernel.line("passes.cpp", "PASS")) >= 3, lines
