"""Halos that no grid describes, and ghosts that are never used."""

import pytest

from harness import Kernel


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    with Kernel(tmp_path_factory.mktemp("forms")) as kernel:
        kernel.build("history/forms.c")
        yield kernel


def stop(kernel, form, slip):
    line = kernel.line("forms.c", f"end of {form}")
    kernel.run(f"%delete\n%debug -n 3 ./forms {form} {slip}\n%break forms.c:{line}\n%continue")


@pytest.mark.parametrize(
    ("form", "array"), [("lists", "x"), ("product", "x"), ("sums", "x"), ("blocks", "in")]
)
def test_each_form_is_clean_and_its_wrong_index_is_named(forms, form, array):
    pack = forms.line("forms.c", f"@{form}")
    stop(forms, form, 0)
    for cell in [forms.run("%halo"), forms.run(f"%halo {array}")]:
        (exchange,) = cell.report["exchanges"]
        assert (cell.codes, cell.report["compared"], exchange["used"]) == ([], 20, 20)
        assert (exchange["packed"], exchange["border"]) == (f"forms.c:{pack}", "agreed")
    stop(forms, form, 1)
    for cell in [forms.run("%halo"), forms.run(f"%halo {array}")]:
        finding = cell.finding("halo.border")
        assert (finding["line"], finding["severity"], finding["ranks"]) == (pack, "error", [0, 1])


def test_without_history_an_array_is_asked_for(kernel):
    kernel.build("history/forms.c", options="--no-check")
    kernel.run("%debug ./forms sums 0")
    assert "Name an array" in kernel.error("%halo")


ONE_SIDED = """#include <mpi.h>
int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int r, n = 8;
  MPI_Comm_rank(MPI_COMM_WORLD, &r);
  double u[10], total = 0;
  for (int step = 0; step < 4; step++) {
    for (int i = 1; i <= n; i++) u[i] = step + r * n + i;
    MPI_Sendrecv(&u[n], 1, MPI_DOUBLE, 1 - r, 0, &u[0], 1, MPI_DOUBLE, 1 - r, 0, MPI_COMM_WORLD, 0);
    MPI_Sendrecv(&u[2], 1, MPI_DOUBLE, 1 - r, 1, &u[9], 1, MPI_DOUBLE, 1 - r, 1, MPI_COMM_WORLD, 0);
    total += u[0] + (argc > 1 ? u[9] : 0);
  }
  MPI_Finalize();
}
""".replace("WORLD, 0)", "WORLD, MPI_STATUS_IGNORE)")


@pytest.mark.parametrize(("argument", "codes"), [("", set()), ("both", {"halo.mismatch"})])
def test_a_ghost_is_wrong_only_if_it_is_used(kernel, argument, codes):
    kernel.write("a.c", ONE_SIDED)
    kernel.run(f"%build a.c\n%debug -n 2 ./a {argument}\n%break a.c:11 --hit 3\n%continue")
    cell = kernel.run("%grid --cells n --origin r*n --ghost 1 --periodic x\n%halo u")
    assert set(cell.codes) == codes
    assert ("never used them" in cell.text) == (not codes)
    for finding in cell.report["findings"]:
        assert [it["line"] for it in finding["related"]] == [10]


def test_the_reference_may_have_arguments_of_its_own(kernel):
    kernel.write("a.c", ONE_SIDED.replace("step + r * n + i", "argc"))
    kernel.run("%build a.c\n%grid --cells n --origin r*n --ghost 1")
    cell = kernel.run('%diverge --at a.c:11 --arrays u --against "./a more" -n 2 ./a')
    finding = cell.finding("diverge.first-difference")
    assert (finding["value"], finding["reference"]) == (1, 2)
