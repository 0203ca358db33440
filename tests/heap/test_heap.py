"""--memory."""

import pytest

from harness import MPIS


def lines(finding):
    """The finding's line, then those of its related places."""
    return [finding["line"], *(place["line"] for place in finding["related"])]


@pytest.mark.parametrize(
    ("fault", "code", "markers", "said"),
    [
        ("past", "heap.overflow", ["filled", "allocated"], "A write just past the end"),
        ("before", "heap.overflow", ["first free", "allocated"], "1 byte before the start"),
        ("after", "heap.use-after-free", ["after", "first free", "allocated"], "A read"),
        ("twice", "heap.double-free", ["second free", "first free", "allocated"], "3 times"),
        ("inside", "heap.invalid-free", ["inside", "allocated"], "offset 8"),
        ("leak", "heap.leak", ["lost"], "100 bytes in 1 block"),
    ],
)
def test_each_fault_with_its_lines(kernel, fault, code, markers, said):
    kernel.build("heap/faults.c")
    cell = kernel.run(f"%run -n 2 --memory ./faults {fault}")
    finding = cell.finding(code)
    assert (cell.codes, finding["ranks"], cell.report["state"]) == ([code], [1], "exited")
    assert lines(finding) == [kernel.line("faults.c", f"// {marker}") for marker in markers]
    assert said in finding["message"]
    assert finding["severity"] == ("warning" if fault == "leak" else "error")


def test_realloc_moves_and_one_byte_counts(kernel):
    kernel.build("heap/faults.c")
    stale = kernel.run("%run -n 2 --memory ./faults stale").finding("heap.use-after-free")
    assert lines(stale)[:2] == [kernel.line("faults.c", f"// {m}") for m in ["stale", "moved"]]
    assert kernel.run("%run -n 2 --memory ./faults byte").finding("heap.overflow")["bytes"] == 5


def test_past_the_guarded_blocks_it_says_so_and_still_sees_a_double_free(kernel):
    kernel.build("heap/faults.c")
    codes = kernel.run("%run -n 2 --memory ./faults many").codes
    assert codes == ["heap.double-free", "heap.unchecked"]


def test_what_the_stack_points_to_at_an_exit_is_no_leak(kernel):
    kernel.build("heap/faults.c")
    assert kernel.run("%run -n 2 --memory ./faults early").codes == []


@pytest.mark.parametrize("mpi", MPIS)
def test_any_other_fault_is_still_a_crash(kernel, mpi):
    kernel.build("heap/faults.c", options=f"--mpi {mpi}")
    finding = kernel.run("%run -n 2 --memory --timeout 30 ./faults wild").finding("crash.signal")
    assert finding["line"] == kernel.line("faults.c", "// wild")


def test_the_debugger_lets_the_checker_have_its_faults(kernel):
    kernel.build("heap/faults.c")
    cell = kernel.run("%debug -n 2 --memory ./faults past\n%break lose\n%continue")
    assert (cell.report["state"], cell.codes) == ("exited", ["heap.overflow"])


@pytest.mark.parametrize("options", [f"--mpi {MPIS[0]}", f"--mpi {MPIS[1]} --release"])
@pytest.mark.parametrize("source", ["faults.c", "faults.cpp", "faults.f90"])
def test_a_correct_program_gets_no_finding(kernel, source, options):
    kernel.build(f"heap/{source}", options=options)
    run = f"./faults {'none' if source == 'faults.c' else ''}"
    checked = kernel.run(f"%run -n 2 --memory {run}")
    assert (checked.codes, checked.report["exit_codes"]) == ([], {"0": 0, "1": 0})
    assert checked.stdout.split()[-1] == kernel.run(f"%run -n 2 {run}").stdout.split()[-1]


@pytest.mark.parametrize(
    ("source", "mark", "overflow", "twice"),
    [
        ("faults.cpp", "//", ["indexed", "vector"], ["second", "first", "new"]),
        ("faults.f90", "!", ["filled", "field"], ["second", "first", "buffer"]),
    ],
)
def test_new_and_allocate(kernel, source, mark, overflow, twice):
    kernel.build(f"heap/{source}")
    cell = kernel.run("%run --memory ./faults wrong")
    for code, markers in [("heap.overflow", overflow), ("heap.double-free", twice)]:
        assert lines(cell.finding(code)) == [kernel.line(source, f"{mark} {m}") for m in markers]


@pytest.mark.parametrize("kind", ["-c", "-shared -fPIC"])
def test_optimised_code_keeps_the_alignment_that_it_counts_on(kernel, kind):
    """Beside it, unoptimised code has blocks that touch their guards, so 24 bytes start at 8."""
    (kernel.folder / "fast.c").write_text(
        "#include <stdlib.h>\n"
        "long fast(void) { void *volatile p = malloc(24); free(p); return (long)p % 16; }\n"
    )
    (kernel.folder / "main.c").write_text(
        "#include <stdio.h>\n#include <stdlib.h>\nlong fast(void);\n"
        "int main() { void *p = malloc(24);\n"
        'printf("%ld %ld\\n", fast(), (long)p % 16); free(p); }\n'
    )
    kernel.run(f"!gcc -g -O2 {kind} fast.c -o fast.o && gcc -g main.c ./fast.o -o mixed")
    cell = kernel.run("%run --memory ./mixed")
    assert (cell.stdout, cell.codes) == ("[0] 0 8\n", [])
