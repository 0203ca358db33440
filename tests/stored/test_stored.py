"""What commit 53ccd82 wrote opens and works. Nothing in `programs` may be edited or made again."""

import json
import shutil

import nbclient
import nbformat
import pytest

from harness import REPORT, haloscope, program


@pytest.mark.parametrize("name", ["format-1.ipynb", "session.ipynb"])
def test_an_export_verifies(name):
    stored = program(f"stored/{name}")
    assert json.loads(stored.read_text())["metadata"]["haloscope"]["version"] == 1
    assert "all results agree" in haloscope("verify", stored).stdout


@pytest.mark.parametrize("folder", ["saxpy", "taken"], ids=["built in", "an instructor's"])
def test_a_student_goes_on_where_they_were(kernel, folder):
    kernel.copy(f"stored/{folder}")
    kernel.run(f"%cd {folder}")
    assert "Hint 2 of" in kernel.run("%hint").text
    assert not kernel.execute("%check").report["passed"]
    assert kernel.run("%solution --apply\n%check").report["complete"]


def test_a_class_is_listed_with_its_progress():
    rows = haloscope("lab", "progress", "--csv", ".", cwd=program("stored")).stdout.splitlines()
    assert [row.split(",")[1:8] for row in rows[1:]] == [
        ["saxpy", "1", "0", "1", "1", "1", "0"],
        ["course-lab", "1", "0", "1", "1", "0", "1"],
    ]


def test_an_instructors_lab_passes_its_test(tmp_path):
    said = haloscope("lab", "test", program("stored/course-lab"), cwd=tmp_path).stdout
    assert "ok     course-lab stage 1" in said


def test_a_labs_notebook_runs(tmp_path):
    notebook = nbformat.read(program("stored/saxpy/saxpy.ipynb"), as_version=4)
    shutil.copytree(program("stored/saxpy"), tmp_path / "saxpy")
    for cell in notebook.cells:
        cell.source = "%solution --apply\n" * cell.source.startswith("%check") + cell.source
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": str(tmp_path)}}).execute()
    outputs = [it for cell in notebook.cells for it in cell.get("outputs", [])]
    reports = [it.data[REPORT] for it in outputs if REPORT in it.get("data", {})]
    assert [it["complete"] for it in reports if it["kind"] == "check"] == [True]


def test_a_site_profile_gives_its_script(kernel):
    kernel.write("sites/mine.toml", program("stored/profile.toml").read_text())
    script = kernel.run("%alloc --dry-run --site mine --nodes 2").report["script"]
    assert "#PBS -l select=2:node_type=mi300a:mpiprocs=4\n" in script
    assert "walltime=00:25:00" in script
