"""A check belongs to its stage, holds earlier stages to what they won, and keeps its secrets."""

import csv
import io

from harness import haloscope

STAGE = """
[[stage]]
title = "{word}"
symptom = "It is missing."
question = "Why?"
hints = []
done_when = "it says {word}."
fails_with = "not right"
solution = "{word}.patch"
explanation = "It was {word} that was missing."
[[stage.check]]
cell = "!cat words"
output = ["{word}"]
not_output = {unwanted}
"""


def start(kernel, unwanted):
    stages = STAGE.format(word="one", unwanted=unwanted) + STAGE.format(word="two", unwanted=[])
    kernel.write("course/count/lab.toml", f'version = 1\ntitle = "A"\nsummary = "B"\n{stages}')
    kernel.write("course/count/words", "zero\n")
    for word, before in [("one", "zero"), ("two", "one")]:
        patch = f"--- a/words\n+++ b/words\n@@ -1 +1,2 @@\n {before}\n+{word}\n"
        kernel.write(f"course/count/{word}.patch", patch)
    kernel.run(f"%env HALOSCOPE_LABS='{kernel.folder}/course'")
    kernel.run("%lab start count\n%solution --apply\n%check")


def test_a_change_that_undoes_an_earlier_stage_does_not_pass(kernel):
    start(kernel, [])
    cell = kernel.run("!echo two > words\n%check")
    assert not cell.report["passed"] and "undone stage 1" in cell.text
    assert "no longer holds" in kernel.run("%check 1").text
    cell = kernel.run("!echo one two > words\n%check 2")
    assert cell.report["complete"] and "It was two that was missing" in cell.text
    assert "%lab start saxpy" in cell.text
    assert "no stage 3" in kernel.error("%check 3")


def test_a_check_that_the_labs_own_solutions_outgrow_is_not_held_against_the_student(kernel):
    start(kernel, ["two"])
    assert kernel.run("%solution --apply\n%check").report["complete"]
    assert sorted(it.name for it in (kernel.folder / "count").iterdir()) == [
        ".haloscope",
        "backups",
        "words",
    ]


def test_poissons_second_stage_needs_the_first_ones_directive(kernel):
    kernel.run("%lab start poisson\n%solution --apply\n%check 1\n%solution --apply")
    kernel.run("!sed -i '0,/#pragma omp/{/#pragma omp/d}' poisson.c")
    cell = kernel.run("%check 2")
    assert not cell.report["passed"] and "undone stage 1" in cell.text


def test_hydros_checks_speak_of_no_hidden_deck(kernel):
    kernel.run("%lab start hydro" + "\n%solution --apply\n%check" * 3)
    cell = kernel.run("%check 4")
    assert "Mass is not conserved" in cell.text
    assert not [it for it in ["$4", "0.39", "corner.in"] if it in cell.html + str(cell.report)]


def test_burgers_counts_blocks_from_one_everywhere(kernel):
    kernel.run("%lab start burgers\n%build burgers.cuf\n%debug ./burgers 1")
    cell = kernel.run("%break burgers.cuf:43 if blockIdx%x == 2 .and. threadIdx%x == 5\n%continue")
    assert "blockIdx 2, threadIdx 5." in cell.text and "of blockIdx 1 " in cell.text
    assert "block 0" not in cell.text and "block 1" not in cell.text


def test_progress_tells_the_time_in_a_stage_and_the_last_finding(kernel):
    kernel.run("%lab start hydro\n%check")
    noted = kernel.folder / "hydro/.haloscope/activity.toml"
    since = int(noted.read_text().split("since = ")[1].split()[0])
    noted.write_text(noted.read_text().replace(str(since), str(since - 600)))

    def row():
        printed = haloscope("lab", "progress", "--csv", kernel.folder).stdout
        return [next(csv.DictReader(io.StringIO(printed)))[it] for it in ["minutes", "finding"]]

    minutes, finding = row()
    assert int(minutes) >= 10 and finding == "mpi.deadlock"
    kernel.run("%solution --apply\n%check")
    assert int(row()[0]) < 10 and row()[1] == ""
