"""%export and haloscope verify."""

import json
import shutil

import nbclient
import nbconvert
import nbformat
import papermill
import pytest

from harness import REPORT, Kernel, haloscope

TOKEN = "c0ffee5ecret70ken"
SOURCE = """\
#include <stdio.h>
#include <time.h>
#include "inc/factor.h"
int main(void) {
  double value;
  fscanf(fopen("deck.in", "r"), "%lf", &value);
  printf("result %.6f at %p after %ld ms\\n", FACTOR * value, (void *)&value, (long)clock());
}
"""


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    """A day's work in a home folder, with edits made in an editor."""
    home = tmp_path_factory.mktemp("alice")
    work = home / "my project"
    (work / "inc").mkdir(parents=True)
    (work / "main.c").write_text(SOURCE, newline="\r\n")
    (work / "inc/factor.h").write_text("#define FACTOR 2\n")
    (work / "deck.in").write_text("1.5\n")
    (work / "table.bin").write_bytes(bytes(range(256)))
    (work / "diary.txt").write_text("Dear diary")
    (work / "api_token.txt").write_text("hunter2hunter2")
    with Kernel(home, env={"HOME": str(home), "JUPYTERHUB_API_TOKEN": TOKEN}) as kernel:
        kernel.run(f"%cd '{work}'")
        kernel.run(f"%build '{work}/main.c'\n%run ./main")
        (work / "inc/factor.h").write_text("#define FACTOR 3\n")
        kernel.run("%build main.c\n%run -n 2 ./main")
        kernel.error("%run ./absent diary.txt")
        kernel.error("!cat api_token.txt > /dev/null; false")
        kernel.error("%print value * 2")  # As a pattern, `*` would name the diary.
        kernel.run("%%patch deck.in\n-1.5\n+2.5")
        kernel.run("!cksum table.bin; echo $JUPYTERHUB_API_TOKEN $HOME >&2; pwd")
        assert "result 7.5" in kernel.run("%run ./main\n%export day.ipynb").stdout
        assert "may hold a secret" in kernel.run("%export day.html").text
        (work / "own.ipynb").write_text("{}")
        assert "not an export" in kernel.error("%export own.ipynb")
    return work / "day.ipynb"


def altered(export, tmp_path, old, new):
    text = export.read_text()
    assert old in text
    (tmp_path / "altered.ipynb").write_text(text.replace(old, new))
    return tmp_path / "altered.ipynb"


def test_it_holds_the_work_and_nothing_private(export):
    notebook = nbformat.read(export, as_version=4)
    nbformat.validate(notebook)
    starts = [cell.source.split("\n")[0] for cell in notebook.cells if cell.cell_type == "code"]
    assert {"%%writefile main.c", "%%writefile inc/factor.h", "%%writefile deck.in"} <= set(starts)
    assert starts.count("%%patch") == 1 and "+#define FACTOR 3" in export.read_text()
    assert {"C compiler", "MPI", "device", "modules"} <= set(
        notebook.metadata.haloscope.environment
    )
    for text in export.read_text(), export.with_suffix(".html").read_text():
        assert "result 4.5" in text
        for private in [TOKEN, export.parent.parent.name, "Dear diary", "hunter2"]:
            assert private not in text


def test_it_verifies_elsewhere(export, tmp_path):
    shutil.copy(export, tmp_path)
    assert "all results agree" in haloscope("verify", export.name, cwd=tmp_path).stdout
    assert [path.name for path in tmp_path.iterdir()] == [export.name]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("result 4.500000", "result 4.600000", "rank 0's output, line 1"),
        ('"state": "exited"', '"state": "crashed"', "%run.state"),
        ("+#define FACTOR 3", "+#define FACTOR 4", "but now"),
    ],
)
def test_an_altered_result_fails(export, tmp_path, old, new, said):
    assert said in haloscope("verify", altered(export, tmp_path, old, new), status=1).stdout


def test_rounding_and_another_environment_pass_and_the_latter_is_shown(export, tmp_path):
    notebook = altered(export, tmp_path, "result 4.500000", "result 4.500001")
    notebook = altered(notebook, tmp_path, '"modules": "none"', '"modules": "rocm/6.4"')
    assert "modules: rocm/6.4, but here none" in haloscope("verify", notebook).stdout
    haloscope("verify", "--tolerance", "1e-9", notebook, status=1)


def test_unpacking_stays_inside_its_folder(export, tmp_path):
    escape = tmp_path / "escaped"
    notebook = altered(export, tmp_path, "%%writefile deck.in", f"%%writefile {escape}")
    assert "leads out of" in haloscope("verify", notebook, status=1).stdout
    assert not escape.exists()


def test_a_later_format_or_a_plain_notebook_is_refused(export, tmp_path):
    notebook = json.loads(export.read_text())
    for about, said in [({"version": 3}, "Upgrade"), ({}, "not written by %export")]:
        notebook["metadata"]["haloscope"] = about
        (tmp_path / "a.ipynb").write_text(json.dumps(notebook))
        assert said in haloscope("verify", tmp_path / "a.ipynb", status=2).stderr


@pytest.mark.parametrize("tool", ["nbclient", "nbconvert", "papermill"])
def test_other_tools_run_it(export, tmp_path, tool):
    notebook = nbformat.read(export, as_version=4)
    notebook.cells[-1].outputs = []
    resources = {"metadata": {"path": str(tmp_path)}}
    if tool == "nbclient":
        nbclient.NotebookClient(notebook, resources=resources).execute()
    elif tool == "nbconvert":
        nbconvert.preprocessors.ExecutePreprocessor().preprocess(notebook, resources)
        assert "result 7.5" in nbconvert.HTMLExporter().from_notebook_node(notebook)[0]
    else:
        notebook = papermill.execute_notebook(export, None, cwd=tmp_path, progress_bar=False)
    outputs = notebook.cells[-1].outputs
    assert any("result 7.5" in output.get("text", "") for output in outputs)
    assert outputs[-1].data[REPORT]["state"] == "exited"


def test_a_resumed_lab_from_a_course_folder_replays_without_it(kernel, tmp_path):
    lab = tmp_path / "course/sums"
    haloscope("lab", "new", lab)
    haloscope("lab", "start", lab, cwd=kernel.folder)
    source = kernel.folder / "sums/sum.c"
    source.write_text(source.read_text().replace("MPI_MAX", "MPI_MIN"))
    kernel.run(f"%lab start {lab}")
    assert kernel.run("%hint\n%check").report["passed"] is False
    source.write_text(source.read_text().replace("MPI_MIN", "MPI_SUM"))
    assert kernel.run("%check").report["passed"] is True
    kernel.run("%export ../sums.ipynb")
    shutil.rmtree(lab)
    assert "all results agree" in haloscope("verify", kernel.folder / "sums.ipynb").stdout


def test_an_interrupted_cell_is_shown_and_skipped(kernel):
    request = kernel.start("!echo begun; sleep 600")
    kernel.await_output(request, "begun")
    kernel.interrupt()
    kernel.finish(request)
    kernel.run("%run echo done")
    assert "cannot be replayed" in kernel.run("%export a.ipynb").text
    assert "1 cell (1 skipped)" in haloscope("verify", kernel.folder / "a.ipynb").stdout
