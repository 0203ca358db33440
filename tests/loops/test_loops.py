"""%loops, %scope --insert, and the poisson lab's solvers."""

import csv
import os
import re
import shutil

import numpy as np
import pytest

from harness import ROOT, program

LAB = ROOT / "exercises" / "poisson"
STEP = re.compile(r"step (\d+): (\d+) points, (\d+) on rank 0, error (\S+)")


def loop_at(kernel, report, file, marker):
    (found,) = [row for row in report["timings"] if row["line"] == kernel.line(file, marker)]
    return found


def test_nests_are_ranked_with_counts_spread_and_remarks(kernel):
    kernel.build("loops/hot.c", options="--release -O3")
    cell = kernel.run("%loops -n 2 ./hot")
    heavy, chain, light, rounds = (
        loop_at(kernel, cell.report, "hot.c", f"// {name}")
        for name in ["heavy", "chain", "light", "rounds"]
    )
    assert cell.report["timings"][:2] == [heavy, chain]
    assert (heavy["calls"], heavy["trips"]) == (200, {"total": 240_000, "least": 600, "most": 1800})
    assert (chain["calls"], chain["trips"]["most"], rounds["calls"]) == (240_000, 1000, 2)
    assert heavy["seconds"][1] > 1.5 * heavy["seconds"][0] > 0
    assert rounds["seconds"][1] >= heavy["seconds"][1] > rounds["own_seconds"]
    assert light["remarks"][0].startswith("vectorised")
    assert chain["remarks"][0].startswith("not vectorised")
    assert cell.stdout.count("value") <= 2, "the counting run is not shown"


def test_a_makefile_that_uses_clang(kernel):
    folder = kernel.folder / "app"
    folder.mkdir()
    shutil.copy(program("loops/overlap.c"), folder)
    (folder / "Makefile").write_text("overlap: overlap.o\n\t$(CC) $^ -o $@\nCFLAGS = -O2 -g\n")
    kernel.run("%build app CC=clang-19 --release")
    report = kernel.run("%loops app/overlap 100").report
    blend = loop_at(kernel, report, "app/overlap.c", "// blend")
    assert blend["calls"] == 51 and any("vectorised" in remark for remark in blend["remarks"])
    cell = kernel.run("%scope app/overlap.c:blend --insert --no-timing")
    assert cell.report["inserted"] and cell.codes == ["loop.no-openmp"]


def test_a_program_built_elsewhere_is_timed_and_told_what_it_lacks(kernel):
    kernel.copy("loops/hot.c")
    kernel.run("!mpicc -g -O2 hot.c -o hot && mpicc -O2 hot.c -o bare")
    cell = kernel.run("%loops ./hot")
    assert cell.report["timings"][0]["function"] == "heavy"
    assert "no counts or remarks" in cell.text
    assert "-g" in kernel.error("%loops ./bare")


def test_insert_keeps_the_original_and_the_files_own_bytes(kernel):
    original = b"\xef\xbb\xbf/* caf\xe9 */\r\n" + (program("loops/overlap.c")).read_bytes().replace(
        b"\n", b"\r\n"
    )
    source = kernel.folder / "my source.c"
    source.write_bytes(original)
    kernel.run("%build 'my source.c' -o app")
    refused = kernel.run("%scope 'my source.c:blend' --insert ./app 1")
    assert not refused.report["inserted"] and source.read_bytes() == original

    cell = kernel.run("%scope 'my source.c:blend' --insert --threads 1,2 ./app 100")
    directive = cell.report["directive"].encode() + b"\r\n"
    assert "+#pragma omp parallel for default(none)" in cell.text
    assert source.read_bytes().replace(directive, b"", 1) == original != source.read_bytes()
    assert (kernel.folder / "my source.c.orig").read_bytes() == original
    assert b"GOMP_parallel" in (kernel.folder / "app").read_bytes()
    assert [row["threads"] for row in cell.report["timings"]] == [1, 2]
    assert "image/png" in cell.html
    assert kernel.run("%restart").stdout.endswith("0\n")


def test_fixed_form_fortran_is_counted_and_threaded(kernel):
    kernel.build("loops/legacy.f")
    inner = loop_at(kernel, kernel.run("%loops ./legacy").report, "legacy.f", "DO 10 I")
    assert (inner["calls"], inner["trips"]["total"]) == (60, 3600)
    report = kernel.run("%scope legacy.f:legacy --insert --no-timing").report
    assert report["inserted"] and report["reductions"] == {"biggestseen": "max"}


@pytest.mark.parametrize(
    ("directive", "codes"),
    [
        ("omp parallel for private(j)", ["loop.race"]),
        ("omp parallel for private(j, sum, count)", ["loop.different-result"]),
        ("omp parallel for collapse(2) reduction(+ : sum, count)", []),
        ("omp parallel private(j)\n#pragma omp for reduction(+ : sum, count)", []),
    ],
)
def test_a_directive_written_by_hand_is_checked(kernel, directive, codes):
    text = (LAB / "poisson.c").read_text()
    mark = "  long count = 0;\n\n"
    (kernel.folder / "poisson.c").write_text(text.replace(mark, f"{mark}#pragma {directive}\n"))
    kernel.run("%build poisson.c --release")
    cell = kernel.run("%scope poisson.c:change --check --no-timing ./poisson 20 30")
    assert sorted(set(cell.codes)) == codes and cell.report["checked"] == (not codes)


def jacobi(n, steps):
    """Points and error after some steps, too few for any number to be flushed to zero."""
    u, f = np.zeros((2, n + 2, n + 2))
    f[1 + n // 4, 1 + n // 4], f[1 + 3 * n // 4, 1 + 3 * n // 4] = 10, -10
    h = 1 / (n + 1)
    for _ in range(steps):
        old = u[1:-1, 1:-1].copy()
        around = (u[:-2, 1:-1] + u[2:, 1:-1]) + u[1:-1, :-2]
        u[1:-1, 1:-1] = new = 0.25 * (around + (u[1:-1, 2:] + h * h * f[1:-1, 1:-1]))
    counted = new != 0
    error = np.abs(1 - old[counted] / new[counted]).mean()
    return counted.sum(), counted[: n // 4].sum(), error


@pytest.mark.parametrize("source", ["poisson.c", "poisson.f90"])
def test_both_loops_of_the_solver_are_threaded_and_the_answer_stays(kernel, source):
    shutil.copy(LAB / source, kernel.folder)
    kernel.run(f"%build {source} --release -ffp-contract=off")
    for function, reductions in [("sweep", []), ("change", ["+", "+"])]:
        report = kernel.run(f"%scope {source}:{function}").report
        assert report["parallel"] and not report["unresolved"] and not report["traced"]
        assert list(report["reductions"].values()) == reductions
        cell = kernel.run(f"%scope {source}:{function} --insert --no-timing -n 2 ./poisson 20 30")
        assert cell.report["inserted"] and cell.report["lines_compared"] > 0
    kernel.run("%env OMP_NUM_THREADS=2\n%env OMP_WAIT_POLICY=passive")
    _, points, on_first, error = STEP.search(
        kernel.run("%run -n 4 ./poisson 48 40").stdout
    ).groups()
    expected = jacobi(48, 40)
    assert (int(points), int(on_first)) == expected[:2]
    assert float(error) == pytest.approx(expected[2], rel=1e-5)


@pytest.mark.skipif(
    "HALOSCOPE_FULL_SIZE" not in os.environ, reason="takes minutes; set HALOSCOPE_FULL_SIZE=1"
)
def test_the_solver_at_full_size_gives_the_published_table(kernel):
    shutil.copy(LAB / "poisson.c", kernel.folder)
    kernel.run("%build poisson.c --release -O3 -ffp-contract=off")
    printed = STEP.findall(kernel.run("%run -n 4 ./poisson 1200", timeout=600).stdout)
    with (program("loops/poisson.csv")).open() as table:
        assert printed[:-1] == [tuple(row) for row in csv.reader(table)][1:]
