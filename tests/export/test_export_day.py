"""An export survives a student's day: restarts, Run All, and exporting again."""

import shutil

import nbclient
import nbformat
import pytest

from harness import Kernel, haloscope


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def sources(path):
    return [cell.source for cell in nbformat.read(path, as_version=4).cells]


def fix_first_stage(kernel):
    kernel.run("%hint\n%solution --apply")
    assert kernel.run("%check").report["passed"]


def test_it_covers_the_work_before_a_restart(kernel):
    kernel.run("%lab start hydro")
    fix_first_stage(kernel)
    kernel.restart()
    kernel.run("%lab start hydro")
    assert kernel.run("%check").report["stage"] == 2
    cell = kernel.run("%export ../day.ipynb")
    assert cell.report["gaps"] == [] and "before the kernel's restart" in cell.text
    assert "%hint\n%solution --apply" in sources(kernel.folder / "day.ipynb")
    assert "all results agree" in haloscope("verify", kernel.folder / "day.ipynb").stdout


def test_a_notebook_that_is_opened_again_goes_on_until_it_is_cleared(tmp_path):
    (tmp_path / "work.ipynb").write_text("{}")
    env = {"JPY_SESSION_NAME": str(tmp_path / "work.ipynb")}
    with Kernel(tmp_path, env=env) as kernel:
        kernel.run("!echo monday")
    with Kernel(tmp_path, env=env) as kernel:
        kernel.run("%export a.ipynb")
        kernel.run("%export --clear")
        kernel.run("!echo tuesday\n%export b.ipynb")
    assert "monday" in kernel.read("a.ipynb") and "monday" not in kernel.read("b.ipynb")


@pytest.fixture
def solved(tmp_path):
    """A workspace with a small lab whose stage has been passed, and an export of that."""
    haloscope("lab", "new", tmp_path / "course/sums")
    work = tmp_path / "work"
    work.mkdir()
    with Kernel(work) as kernel:
        kernel.run(f"%lab start {tmp_path}/course/sums")
        fix_first_stage(kernel)
        kernel.run(f"%export {tmp_path}/day.ipynb")
    return work


def test_another_notebook_takes_over_a_labs_record_or_says_that_it_lacks_it(solved, tmp_path):
    with Kernel(solved / "sums") as kernel:
        assert kernel.run("%lab\n%export ../again.ipynb").report["gaps"] == []
    assert "%hint\n%solution --apply" in sources(solved / "again.ipynb")
    with Kernel(solved / "sums", env={"XDG_CACHE_HOME": str(tmp_path / "new")}) as kernel:
        (gap,) = kernel.run("%lab\n%export ../lacking.ipynb").report["gaps"]
    assert "after 1 passed stage" in gap
    assert "all results agree" in haloscope("verify", solved / "lacking.ipynb").stdout


@pytest.mark.parametrize("place", [".", "sums"])
def test_run_all_harms_nothing_beside_a_lab_or_inside_it(solved, tmp_path, place):
    with (solved / "sums/sum.c").open("a") as source:
        source.write("// later work\n")
    before = snapshot(solved)
    notebook = nbformat.read(tmp_path / "day.ipynb", as_version=4)
    for _ in range(2):
        resources = {"metadata": {"path": str(solved / place)}}
        nbclient.NotebookClient(notebook, resources=resources).execute()
    with Kernel(solved) as kernel:
        assert kernel.execute("%check").reply["status"] == "error"
    for name in ["replay", "replay-2"]:
        shutil.rmtree(solved / place / name)
    assert snapshot(solved) == before


def test_a_fuller_export_is_kept(kernel):
    kernel.run("!echo morning")
    assert kernel.run("%export day.ipynb").report["backup"] is None
    kernel.run("!echo noon")
    assert kernel.run("%export day.ipynb").report["backup"] is None
    full = kernel.read("day.ipynb")
    kernel.run("%export --clear")
    kernel.run("!echo evening")
    assert kernel.run("%export day.ipynb").report["backup"] == "day.1.ipynb"
    assert kernel.read("day.1.ipynb") == full


def test_a_reset_keeps_the_record_of_hints_and_solutions(solved):
    def row():
        return haloscope("lab", "progress", "--csv", solved).stdout.splitlines()

    with Kernel(solved / "sums") as kernel:
        heading, before = (line.split(",") for line in row())
        kernel.run("%lab reset")
        after = dict(zip(heading, row()[1].split(","), strict=True))
    before = dict(zip(heading, before, strict=True))
    used = [name for name in heading if "hint" in name or "solution" in name]
    assert [after[name] for name in used] == [before[name] for name in used] == ["1", "1"]
