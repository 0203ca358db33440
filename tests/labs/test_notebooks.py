"""Every lab and notebook that ships, through nbclient."""

import nbclient
import nbformat
import pytest

from harness import REPORT, ROOT, Cell, haloscope, needs_dpcpp

NOTEBOOKS = sorted(path.stem for path in (ROOT / "notebooks").glob("*.ipynb"))
LABS = sorted(path.name for path in (ROOT / "exercises").iterdir())
SLOW = pytest.mark.timeout(1800)


def marked(names):
    with_sycl = {"offload", "sycl-print"}
    return [pytest.param(name, marks=[needs_dpcpp] * (name in with_sycl)) for name in sorted(names)]


def work_through(name, folder, ending=()):
    """Runs a notebook as a student would who applies each solution. Returns its code cells."""
    notebook = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", as_version=4)
    nbformat.validate(notebook)
    for cell in notebook.cells:
        assert not cell.get("outputs"), "a notebook ships without outputs"
        cell.source = "%solution --apply\n" * cell.source.startswith("%check") + cell.source
    notebook.cells += [nbformat.v4.new_code_cell(source) for source in ending]
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": str(folder)}}).execute()

    def as_run(cell):
        messages = [{"msg_type": out.output_type, "content": out} for out in cell.outputs]
        return Cell({"source": cell.source}, messages)

    cells = [as_run(cell) for cell in notebook.cells if cell.cell_type == "code"]
    checks = reports(cells, "check")
    assert all(check["passed"] for check in checks), "\n".join(cell.text for cell in cells)
    assert name not in LABS or checks[-1]["complete"]
    return cells


def reports(cells, kind=None):
    found = [bundle[REPORT] for cell in cells for bundle in cell.bundles]
    return [report for report in found if kind in (None, report["kind"])]


def codes(cells):
    """In the order in which they first turn up."""
    found = (finding["code"] for report in reports(cells) for finding in report["findings"])
    return list(dict.fromkeys(found))


@SLOW
@pytest.mark.parametrize("lab", marked(LABS))
def test_each_stage_fails_as_intended_and_passes_with_its_solution(lab, tmp_path):
    assert lab in NOTEBOOKS
    assert f"ok     {lab} stage 1" in haloscope("lab", "test", lab, cwd=tmp_path).stdout


@SLOW
@pytest.mark.parametrize("name", marked(set(NOTEBOOKS) - {"saxpy", "hydro"}))
def test_a_notebook_runs_from_top_to_bottom(name, tmp_path):
    assert reports(work_through(name, tmp_path))


def test_saxpy(tmp_path):
    cells = work_through("saxpy", tmp_path)
    for rank in range(4):
        assert f"rank {rank}: 1 of 1024 values wrong" in cells[1].stdout
    printed = [set(report["values"].values()) for report in reports(cells, "print")]
    assert printed == [{"1023"}, {"0"}, {"2047"}, {"70"}, {"141"}, {"1023"}, {"false"}]
    (group,) = reports(cells, "stacks")[0]["groups"]
    functions = [frame["function"] for frame in group["frames"]]
    assert (functions[0], functions[-1]) == ("saxpy", "main")
    devices = reports(cells, "devices")[0]["devices"]
    assert [(it["rank"], it["device"], it["arch"], it["virtual"]) for it in devices] == [
        (rank, rank, "gfx942", True) for rank in range(4)
    ]


def test_saxpy_takes_another_fix_but_not_a_silenced_count(kernel):
    kernel.run("%lab start saxpy")
    kernel.run("%%patch saxpy.hip\n-      wrong++;\n+      continue;")
    assert kernel.run("%check").report["passed"] is False
    kernel.run("%lab reset")
    kernel.run("%%patch saxpy.hip\n-  int last = n - 1;\n+  int last = n;")
    assert kernel.run("%check").report["passed"] is True


@SLOW
def test_hydro_and_its_export(tmp_path):
    cells = work_through("hydro", tmp_path, ending=["%export ../day.ipynb"])
    story = ["mpi.deadlock", "gpu.wrong-arch", "heap.double-free", "invariant.broken"]
    assert [code for code in codes(cells) if code in story] == story
    assert {"halo.mismatch", "gpu.shared-device"} <= set(codes(cells))
    (why,) = reports(cells, "why")
    assert ("pack.hip", 30) in [(it["file"], it["line"]) for it in why["steps"]]
    assert "density(249,1)" in [it["element"] for it in why["steps"]]

    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    assert "all results agree" in haloscope("verify", tmp_path / "day.ipynb", cwd=elsewhere).stdout

    # Up to its first finding, which is enough to alter.
    export = nbformat.read(tmp_path / "day.ipynb", as_version=4)
    end = next(
        i for i, cell in enumerate(export.cells) if "mpi.deadlock" in str(cell.get("outputs"))
    )
    export.cells = export.cells[: end + 1]
    export.cells[-1].outputs[-1].data[REPORT]["findings"][0]["line"] += 1
    nbformat.write(export, elsewhere / "altered.ipynb")
    assert "findings[0].line" in haloscope("verify", elsewhere / "altered.ipynb", status=1).stdout
