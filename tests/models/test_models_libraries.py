"""Libraries that run the user's code, and the classes in which arrays are kept."""

import pytest

from harness import Kernel
from marks import assert_lines

# Each with its least and greatest value, and the subscripts of the greatest.
CONTAINERS = {
    "left": (0, 34, "3,4"),
    "right": (0, 34, "3,4"),
    "strided": (0, 34, "3,4"),
    "shifted": (-11, 23, "2,3"),
    "box": (12, 46, "4,6,7"),
    "grid": (0, 34, "3,4"),
    "ones": (11, 45, "4,5"),
}


@pytest.fixture(scope="module")
def bar(tmp_path_factory):
    with Kernel(tmp_path_factory.mktemp("bar")) as kernel:
        kernel.copy("models/library/Kokkos_StandIn.hpp")
        kernel.build("models/library/bar.hip")
        yield kernel


def value(kernel, expression):
    (only,) = kernel.run(f"%print {expression}").report["values"].values()
    return only


def test_containers_are_printed_and_viewed_by_their_own_subscripts(kernel):
    kernel.copy("models/containers.cpp")
    kernel.run("!g++ -g -w -I/usr/include/trilinos containers.cpp -ltrilinos_kokkoscore")
    kernel.run(f"%debug ./a.out\n%break containers.cpp:{kernel.line('containers.cpp', 'filled')}")
    kernel.run("%continue")
    for name, (least, most, where) in CONTAINERS.items():
        assert value(kernel, f"{name}({where}) - 1") == str(most - 1), name
        cell = kernel.run(f"%view {name}")
        assert [cell.report[it]["value"] for it in ["min", "max"]] == [least, most], name
        assert f"{name}({where})" in cell.text
    assert value(kernel, "line[2]") == "23"
    assert value(kernel, "left") == "4 × 5 of double: {0, 10, 20, 30, …}"
    assert kernel.run("%view cube(:,2,1)").report["max"]["value"] == 32
    assert "outside 0 to 3" in kernel.error("%print left(4,0)")


def test_fortrans_reductions_are_printed(kernel):
    kernel.write(
        "a.f90",
        "real(8) :: a(2,3) = reshape([1, -7, 3, 4, 5, 6], [2, 3])\ninteger :: k(2) = [3, 4]\n"
        "print *, a, k\nend\n",
    )
    kernel.run("%build a.f90\n%debug ./a")
    asked = ["sum(a)", "maxval(abs(a))", "minval(a(:,2))", "sum(k) * 2", "norm2(k)"]
    assert [value(kernel, it) for it in asked] == ["12", "7", "3", "14", "5"]


@pytest.mark.parametrize("options", ["", "--no-check"])
def test_a_librarys_lockstep_is_right_and_no_warning(bar, options):
    cell = bar.run(f"%run -n 2 --gpu-bind {options} ./bar")
    rows = [j * j for j in range(8)]
    for _ in range(5):
        padded = [rows[0], *rows, rows[-1]]
        rows = [it + 0.1 * (padded[j] + padded[j + 2] - 2 * it) for j, it in enumerate(rows)]
    assert (cell.stdout, cell.codes) == (f"[0] {sum(range(32)) + 32 * rows[0]:.4f}\n", [])


def test_a_finding_is_in_the_lambda_under_its_labels(bar):
    finding = bar.run("%run ./bar past").finding("gpu.out-of-bounds")
    assert_lines(bar, finding, "bar.hip", "past")
    assert finding["message"].startswith("In start, ") and "`temperature`" in finding["message"]


def test_a_stop_in_a_lambda_shows_its_captures_and_folds_the_library(bar):
    bar.run(f"%debug ./bar\n%break bar.hip:{bar.line('bar.hip', '// started')} if cell == 67")
    assert "in `lambda in main`" in bar.run("%continue").text
    assert value(bar, "u(i, j)") == "7"
    assert "32 × 8 of double" in bar.run("%locals").text
    assert "Kokkos_StandIn" not in bar.run("%stacks").text
    bar.run(f"%delete\n%break bar.hip:{bar.line('bar.hip', '// packed')}\n%continue\n%delete")
    assert bar.run("%view turned").report["max"]["value"] == 80
    lines = [it["line"] for it in bar.run("%why out(3,1)").report["steps"]]
    assert lines == [bar.line("bar.hip", mark) for mark in ["@inner:here", "@past:here"]]


def test_diagnosis_follows_a_ghost_that_has_a_line_of_its_own(bar):
    assert bar.run("%diagnose -n 2 ./bar").report["verdict"] == "clean"
    report = bar.run("%diagnose -n 2 ./bar inner").report
    cause = report["findings"][0]
    assert (report["verdict"], cause["code"]) == ("fault", "halo.mismatch")
    assert bar.line("bar.hip", "@inner:here") in [it["line"] for it in [cause, cause["related"][0]]]
