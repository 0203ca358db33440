"""%scope: verdicts from the source, and from traced runs."""

import re

import pytest

from harness import program

MARK = re.compile(r"(?://|!) (yes|no)\b ?(.*)$")


def marked(name):
    lines = (program("loops") / name).read_text().splitlines()
    return [(n, *m.groups()) for n, line in enumerate(lines, 1) if (m := MARK.search(line))]


def has(report, claim):
    scope, names = claim.rsplit("=", 1)
    if isinstance(report.get(scope), list):
        return set(names.split(",")) <= set(report[scope])
    return all(report["reductions"].get(name) == scope for name in names.split(","))


@pytest.mark.parametrize("name", ["cases.c", "cases.cpp", "cases.f90"])
def test_each_marked_loop_gets_its_verdict(kernel, name):
    kernel.copy(f"loops/{name}")
    wrong = []
    for line, verdict, claims in marked(name):
        cell = kernel.run(f"%scope {name}:{line}")
        report = cell.report
        if verdict == "yes":
            right = report["parallel"] and all(has(report, claim) for claim in claims.split())
        else:
            blamed = not claims or has(report, f"unresolved={claims}")
            right = not report["parallel"] and report["directive"] is None and blamed
        if not right:
            wrong.append(f"line {line}: {verdict} {claims}\n{cell.text}")
    assert len(marked(name)) > 5
    assert not wrong, "\n\n".join(wrong)


@pytest.mark.parametrize(
    ("name", "compiler"), [("cases.c", "gcc"), ("cases.cpp", "g++"), ("cases.f90", "gfortran")]
)
def test_the_compiler_accepts_every_directive(kernel, name, compiler):
    kernel.copy(f"loops/{name}")
    lines = (kernel.folder / name).read_text().splitlines()
    for line, verdict, _ in marked(name):
        if verdict == "yes":
            directive = kernel.run(f"%scope {name}:{line}").report["directive"]
            assert "default(none)" in directive
            lines[line - 1] = f"{directive}\n{lines[line - 1]}"
    (kernel.folder / f"threaded-{name}").write_text("\n".join(lines) + "\n")
    kernel.run(f"!{compiler} -fopenmp -c threaded-{name}")


def test_pointers_are_apart_only_if_every_caller_keeps_them_so(kernel):
    kernel.build("loops/callers.c")
    verdicts = {line: verdict == "yes" for line, verdict, _ in marked("callers.c")}
    found = {line: kernel.run(f"%scope callers.c:{line}").report["parallel"] for line in verdicts}
    assert found == verdicts and len(set(found.values())) == 2


def test_a_dependence_is_named_with_both_lines(kernel):
    source = "double a[9], b[9];\nvoid f(void) {\nfor (int i = 1; i < 9; i++) {\n"
    source += "b[i] = a[i - 1]; // reads\na[i] = i; // writes\n}\n}\n"
    kernel.run(f"%%writefile two.c\n{source}")
    reads, writes = (kernel.line("two.c", mark) for mark in ["reads", "writes"])
    finding = kernel.run("%scope two.c:f").finding("loop.dependence")
    assert (finding["variable"], finding["line"]) == ("a", reads)
    assert f"written at two.c:{writes} by one iteration" in finding["message"]


def test_pointers_are_settled_by_a_traced_run_and_only_for_its_input(kernel):
    kernel.build("loops/overlap.c")
    scope = f"%scope overlap.c:{kernel.line('overlap.c', '// blend')}"
    unrun = kernel.run(scope).report
    assert (unrun["parallel"], set(unrun["unresolved"])) == (False, {"to", "from"})

    kernel.run("%run ./overlap 100")
    apart = kernel.run(scope)
    assert apart.report["parallel"] and set(apart.report["traced"]) == {"to", "from"}
    assert "holds for that input" in apart.text and "./overlap 100" in apart.text
    assert not kernel.run(f"{scope} --no-trace").report["parallel"]

    # Only the last of 51 calls has arrays that overlap.
    shifted = kernel.run(f"{scope} ./overlap 1")
    finding = shifted.finding("loop.dependence")
    assert not shifted.report["parallel"]
    assert finding["line"] == kernel.line("overlap.c", "// reads")
    assert f"overlap.c:{kernel.line('overlap.c', '// writes')}" in finding["message"]
    assert list((kernel.folder / ".haloscope").iterdir()) == []


def test_a_trace_that_shows_nothing_settles_nothing(kernel):
    kernel.copy("loops/overlap.c")
    path = kernel.folder / "overlap.c"
    path.write_text(path.read_text().replace("call < 50", "call < 0"))
    kernel.run("%build overlap.c")
    short = kernel.run("%scope overlap.c:blend ./overlap 1 1")
    assert not short.report["parallel"] and "second iteration" in short.text
    crashed = kernel.run("%scope overlap.c:blend ./overlap")
    assert not crashed.report["parallel"] and "failed" in crashed.text


def test_fortran_subscripts_from_data_are_settled_by_a_traced_run(kernel):
    kernel.run("""%%writefile scatter.f90
program scatter
  integer :: at(50), i
  real :: a(50) = 0, work(2)
  at = [(mod(i * (7 + 3 * command_argument_count()), 50) + 1, i = 1, 50)]
  do i = 1, 50; work = i
    a(at(i)) = sum(work)
  end do
  print *, a(1)
end
""")
    kernel.run("%build scatter.f90")
    report = kernel.run("%scope scatter.f90:scatter ./scatter").report
    assert report["parallel"] and report["traced"] == ["a"] and "work" in report["private"]
    assert kernel.run("%scope scatter.f90:scatter ./scatter twice").codes == ["loop.dependence"]


@pytest.mark.parametrize("name", ["steps.c", "steps.f90"])
def test_linear_and_array_reductions_give_the_unthreaded_result(kernel, name):
    kernel.build(f"loops/{name}")
    report = kernel.run(f"%scope {name}:{kernel.line(name, 'spreads')} --insert --no-timing").report
    assert (report["linear"], report["reductions"]) == (["next"], {"sums": "+"})
    assert report["inserted"] and "linear(next:2)" in (kernel.folder / name).read_text()


def test_mistakes_in_the_cell_are_explained(kernel):
    kernel.copy("loops/overlap.c")
    assert "FILE:LINE" in kernel.error("%scope overlap.c")
    assert "cannot read" in kernel.error("%scope absent.c:3")
    assert str(kernel.line("overlap.c", "// blend")) in kernel.error("%scope overlap.c:1")
    kernel.run("%%writefile broken.c\nvoid f(void) { for (;;) x; }")
    assert "undeclared identifier" in kernel.error("%scope broken.c:1")
    kernel.run(
        "%%writefile fine.c\nint a[9];\nvoid f(void) { for (int i = 0; i < 9; i++) a[i] = 0; }"
    )
    assert "%build" in kernel.error("%scope fine.c:f --insert")
    assert "omp" not in (kernel.folder / "fine.c").read_text()
