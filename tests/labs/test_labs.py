"""What labs do for students and instructors, on the scaffold's small lab."""

import csv
import io

import pytest

from harness import haloscope


@pytest.fixture
def course(tmp_path):
    haloscope("lab", "new", tmp_path / "course/sums")
    return tmp_path / "course"


@pytest.fixture
def student(kernel, course):
    kernel.run(f"%env HALOSCOPE_LABS={course}\n%lab start sums")
    return kernel


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def test_a_lab_from_start_to_finish(student):
    folder = student.folder / "sums"
    assert {path.name for path in folder.iterdir()} == {".haloscope", "sum.c", "sums.ipynb"}
    failed = student.run("%check")
    assert (failed.report["stage"], failed.report["passed"]) == (1, False)
    assert "total is wrong" in failed.text
    assert [len(student.run("%hint").report["hints"]) for _ in range(3)] == [1, 2, 2]

    assert "+  MPI_Reduce" in student.run("%solution").text
    assert "MPI_MAX" in (folder / "sum.c").read_text()
    edit(folder / "sum.c", "MPI_Reduce(", "my half-made edit(")
    backup = student.run("%solution --apply").report["backup"]
    assert "half-made" in (folder / backup / "sum.c").read_text()
    assert "backup" not in student.run("%solution --apply").report
    passed = student.run("%check").report
    assert (passed["passed"], passed["complete"]) == (True, True)

    backup = student.run("%lab reset").report["backup"]
    assert "MPI_SUM" in (folder / backup / "sum.c").read_text()
    assert student.run("%check").report["passed"] is False


def test_any_right_fix_passes_and_printing_the_answer_does_not(student):
    source = student.folder / "sums/sum.c"
    edit(source, '\\n", total)', '\\n", 5050L)')
    assert student.run("%check").report["passed"] is False
    edit(source, "5050L", "n * (n + 1) / 2")
    assert student.run("%check").report["passed"] is True


def test_a_build_error_fails_the_check_and_shows_its_line(student):
    edit(student.folder / "sums/sum.c", "mine += term", "mine += absent")
    cell = student.run("%check")
    assert (cell.report["passed"], cell.finding("build.diagnostic")["file"]) == (False, "sum.c")


def test_work_outlasts_the_kernel_and_the_course_folder(student, course):
    student.run("%hint")
    edit(student.folder / "sums/sum.c", "MPI_MAX", "MPI_SUM")
    course.rename(course.with_name("gone"))
    student.manager.restart_kernel()
    student.client.wait_for_ready(timeout=60)
    for _ in range(2):
        assert student.run("%lab start sums").report["resumed"] is True
        assert student.run("%pwd").report["directory"] == str(student.folder / "sums")
    assert student.run("%hint").report["hint"] == 2
    assert student.run("%check").report["passed"] is True


def test_start_never_overwrites(kernel, course):
    kernel.run("%%writefile mine/sum.c\nmy own")
    assert "Kept your own `sum.c`" in kernel.run(f"%lab start {course}/sums mine").text
    assert (kernel.folder / "mine/sum.c").read_text() == "my own\n"
    assert "holds your work on the lab sums" in kernel.error("%lab start saxpy .")
    assert "is the lab itself" in kernel.error(f"%cd {course}\n%lab start sums")
    assert "no lab has been started" in kernel.error("%check")


def test_a_diagnosis_is_folded_only_inside_a_lab(student):
    student.run("%build --mpi mpich sum.c")
    cell = student.run("%run -n 2 --mpi openmpi ./sum")
    assert "of size 1" in cell.text and "another MPI" not in cell.text
    assert "another MPI" in cell.html.split("<details")[1]
    explained = student.run("%explain")
    assert "another MPI" in explained.text and "<details" not in explained.html
    assert "another MPI" in student.run("%cd ..\n%run -n 2 --mpi openmpi sums/sum").text


def test_lab_test_proves_the_scaffold_also_as_saved_on_windows(course):
    assert "ok     sums stage 1" in haloscope("lab", "test", "sums", cwd=course).stdout
    for path in ["lab.toml", "sum.c", "solutions/1.patch"]:
        file = course / "sums" / path
        file.write_text("\ufeff" + file.read_text().rstrip("\n"), newline="\r\n")
    haloscope("lab", "test", "sums", cwd=course)
    assert "not empty" in haloscope("lab", "new", course / "sums", status=2).stderr


@pytest.mark.parametrize(
    ("file", "old", "new", "said"),
    [
        ("sum.c", "MPI_MAX", "MPI_SUM", "passes without its solution"),
        ("solutions/1.patch", "MPI_SUM", "MPI_MIN", "fails with its solution"),
        ("lab.toml", '"total is wrong"', '"mpi.deadlock"', "should fail with `mpi.deadlock`"),
        ("lab.toml", "hints =", "hint =", "unknown field `hint`"),
        ("lab.toml", "version = 1", "version = 2", "Upgrade Haloscope"),
        ("lab.toml", "solutions/1.patch", "../../1.patch", "not one of its files"),
        (
            "solutions/1.patch",
            "--- a/sum.c",
            "--- /dev/null\n+++ b/../../escaped\n+x\n--- a/sum.c",
            "writes outside the lab",
        ),
    ],
)
def test_lab_test_finds_a_faulty_lab(course, file, old, new, said):
    edit(course / "sums" / file, old, new)
    result = haloscope("lab", "test", "sums", cwd=course, status=None)
    assert result.returncode != 0 and said in result.stdout + result.stderr
    assert not list(course.parent.rglob("escaped"))


def test_a_link_does_not_lead_a_lab_out_of_its_folder(kernel, course, tmp_path):
    (course / "sums/extra").mkdir()
    (course / "sums/extra/notes.txt").write_text("notes")
    kernel.run(f"!mkdir sums {tmp_path}/outside; ln -s {tmp_path}/outside sums/extra")
    assert "leads out of" in kernel.error(f"%lab start {course}/sums")
    assert list((tmp_path / "outside").iterdir()) == []


def test_progress_of_a_class(student, course, tmp_path):
    student.run("%hint\n%solution --apply\n%check")
    haloscope("lab", "start", course / "sums", tmp_path / "=cmd(),x")
    (tmp_path / "idle").mkdir()
    folders = ["my work", "=cmd(),x", "idle"]
    listing = haloscope("lab", "progress", "--csv", *folders, cwd=tmp_path).stdout
    rows = [(r["folder"], r["stage"], r["hints"]) for r in csv.DictReader(io.StringIO(listing))]
    assert rows == [
        ("my work/sums", "done", "1"),
        ("'=cmd(),x", "1", "0"),
        ("idle", "not started", ""),
    ]
    assert "my work/sums" in haloscope("lab", "progress", ".", cwd=tmp_path).stdout


def test_a_later_stages_finding_is_kept_out_of_sight(kernel):
    cell = kernel.run("%lab start hydro\n%build .\n%run -n 4 ./hydro")
    assert cell.codes == ["mpi.deadlock", "gpu.wrong-arch", "gpu.shared-device"]
    assert "2 findings for a later stage" in cell.text and "gpu." not in cell.text
    assert "Pending, on the communicator from MPI_Cart_create" in kernel.run("%queues").text
    cell = kernel.run("%solution --apply\n%check\n%run -n 4 ./hydro")
    assert cell.codes == ["gpu.wrong-arch", "gpu.shared-device"]
    assert "answer to this stage" in cell.text and "gfx90a" not in cell.text
    assert "fill_region did not run" in kernel.run("%explain").text
