"""A disk that is really full: a small tmpfs, which holds the work and the temporary folder."""

import itertools
import json

import pytest

from sandbox import contents

FULL = "No space left on device"
LINES = "a line of the user's\n" * 400
PATCH = """%%patch
--- a/small
+++ b/small
-one
+two
--- /dev/null
+++ b/new/folder/file
+three
--- a/large
+++ b/large
-first
+second
"""
STOPPED = "%debug ./steps 2\n%break advance\n%continue"
# What comes before, and the cell that writes.
EDITS = {
    "writefile": ("", f"%%writefile large\nsecond\n{LINES}"),
    "append": ("", f"%%writefile -a large\n{LINES}"),
    "patch": ("", PATCH),
    "solution": ("%lab start hydro", "%solution --apply"),
    "reset": ("%lab start hydro\n!for f in *.f90; do echo '! mine' >> $f; done", "%lab reset"),
    "progress": ("%lab start saxpy\n%hint", "%hint"),
    "notebook": ("%list large", "%export --force large.ipynb"),
    "page": ("%list large", "%export new.html"),
    "npy": (STOPPED, "%view wide --shape 64,64 --save large.npy"),
    "csv": (STOPPED, "%view wide --shape 64,64 --save large.csv"),
    "png": (STOPPED, "%view u --save large.png"),
}


@pytest.fixture
def kernel(sandbox):
    with sandbox.kernel() as kernel:
        yield kernel


@pytest.mark.parametrize("name", EDITS)
def test_a_write_happens_wholly_or_not_at_all(sandbox, kernel, name):
    """With ever more room, so that the disk fills at every stage of the write."""
    (kernel.folder / "small").write_text("one\n")
    for ending in ["", ".ipynb", ".npy", ".csv", ".png"]:
        (kernel.folder / f"large{ending}").write_text(f"first\n{LINES}")
    earlier, code = EDITS[name]
    if earlier == STOPPED:
        kernel.build("faults/steps.c", options="-- -DSERIAL")
    kernel.run(earlier)
    before = contents(kernel.folder)
    for pages in itertools.count():
        with sandbox.full(pages):
            cell = kernel.execute(code)
        if cell.reply["status"] == "ok":
            break
        assert FULL in cell.reply["evalue"] and pages < 500
        assert contents(kernel.folder) == before, f"with {pages} pages free"
    assert pages > 0 and contents(kernel.folder) != before


def test_a_disk_that_fills_while_a_directive_is_checked(sandbox, kernel):
    kernel.build("faults/steps.c", options="-- -DSERIAL")
    before = contents(kernel.folder)
    code = "%scope steps.c:advance --insert --no-timing ./steps 1"
    for pages in [0, 2, 8]:
        with sandbox.full(pages):
            assert FULL in kernel.error(code)
        assert contents(kernel.folder).items() - {(".haloscope", None)} == before.items()
    assert kernel.run(code).report["inserted"]
    sandbox.assert_clean("kernel", "sweep")


def test_a_lab_that_could_not_be_copied_can_be_started_again(sandbox, kernel):
    with sandbox.full(pages_free=6):
        assert FULL in kernel.error("%lab start hydro")
    kernel.run("%lab start hydro\n%cd ..\n%lab start hydro whole")
    assert contents(kernel.folder / "hydro") == contents(kernel.folder / "whole")


def test_a_build_names_the_full_disk(sandbox, kernel):
    kernel.copy("faults/steps.c")
    with sandbox.full():
        cell = kernel.execute("%build steps.c -- -DSERIAL")
    assert FULL in cell.text + cell.reply["evalue"]
    assert "from 0: 1" in kernel.run("%build steps.c -- -DSERIAL\n%run ./steps 1").stdout


def test_a_cell_can_make_room_and_the_export_has_missed_nothing(sandbox, kernel):
    cells = ["!echo before", f"%%bash\n: <<END\n{LINES}END", "!echo during", "!rm ../filler"]
    kernel.run(cells[0])
    with sandbox.full():
        for code in cells[1:]:
            kernel.run(code)
    kernel.run("%export work.ipynb")
    exported = json.loads((kernel.folder / "work.ipynb").read_text())["cells"]
    own = [cell for cell in exported[1:] if "haloscope-setup" not in str(cell["metadata"])]
    assert ["".join(cell["source"]) for cell in own] == cells
