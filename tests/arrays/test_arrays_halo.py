"""%halo, on faults planted in C, Fortran and HIP."""

import pytest

from arrays import launch, pictures, stop_at

FAULTS = ["shifted", "opposite-side", "transposed", "never-written", "previous-pass"]
CHUNK = "--cells chunks(1)%nx,chunks(1)%ny --origin chunks(1)%left,1"
PROGRAMS = {
    "exchange.c": (4, "--cells nx,ny --origin left,bottom --ghost 2", "u", 7),
    "exchange.f90": (3, CHUNK, "chunks(1)%field%density", 6),
    "exchange.hip": (3, "--cells nx,NY --origin left,0 --ghost G", "u", 6),
}


def sides(cell):
    return {(f["ranks"][0], f["side"]): (f["cells"], f["cause"]) for f in cell.report["findings"]}


@pytest.mark.parametrize("source", PROGRAMS)
def test_each_fault_gets_its_cells_and_cause(kernel, source):
    ranks, grid, array, rows = PROGRAMS[source]
    kernel.run(f"%grid {grid}")
    for fault in FAULTS:
        line = launch(kernel, source, " exchanged", ranks, fault)
        kernel.run(f"%halo {array} --at {line} --no-corners")
        cell = kernel.run("%continue")
        # A transposed message starts and ends with the right cells.
        cells = 2 * rows - 2 * (fault == "transposed")
        assert sides(cell) == {(1, "x-"): (cells, fault)}, cell.text
        finding = cell.finding("halo.mismatch")
        assert finding["pass"] == (3 if fault == "previous-pass" else 1)
        assert f"{finding['file']}:{finding['line']}" == line
        assert cell.report["state"] == "stopped" and len(pictures(cell)) == 1

    line = launch(kernel, source, " exchanged", ranks)
    report = kernel.run(f"%halo {array} --at {line} --continue").report
    assert (report["state"], report["passes"], report["findings"]) == ("exited", 5, [])
    assert report["compared"] == (4 * (28 + 8) + 2 * 46 if ranks == 4 else 4 * 12)


def test_corners_are_checked_unless_left_out(kernel):
    stop_at(kernel, "exchange.c", "// exchanged", 4, "no-corners")
    kernel.run("%grid --cells nx,ny --origin left,bottom --ghost 2")
    cell = kernel.run("%halo u")
    assert cell.codes == ["halo.not-exchanged"] and cell.report["findings"][0]["corners"]
    assert kernel.run("%halo u --no-corners").codes == []

    stop_at(kernel, "exchange.c", "// exchanged", 4, "shifted")
    cell = kernel.run("%halo u")
    assert list(sides(cell).items()) == [
        ((1, "x-"), (14, "shifted")),
        ((3, "x-y-"), (4, "inherited")),
    ]
    assert sides(kernel.run("%halo u --depth 1 --no-corners")) == {(1, "x-"): (7, "shifted")}


def test_one_rank_mirrors_itself_across_a_periodic_edge(kernel):
    stop_at(kernel, "exchange.c", "// exchanged")
    kernel.run("%grid --cells nx,ny --origin 0,0 --ghost 2 --periodic x")
    report = kernel.run("%halo u").report
    assert (report["compared"], report["findings"]) == (56, [])
    kernel.run("%grid --cells nx,ny --origin 0,0 --ghost 2 --periodic none")
    assert "nothing was compared" in kernel.run("%halo u").text
    assert kernel.run("%halo u --boundary y=0").codes == []
    assert set(sides(kernel.run("%halo u --boundary y+=reflect"))) == {(0, "y+")}


def test_stale_values_are_recognised_between_checks_by_hand(kernel):
    line = stop_at(kernel, "exchange.f90", "! exchanged", 2, "previous-pass")
    kernel.run(f"%break {line}")
    kernel.run(f"%grid {CHUNK}")
    found = [sides(kernel.run("%continue\n%halo chunks(1)%field%density")) for _ in range(3)]
    assert found == [{}, {(1, "x-"): (12, "previous-pass")}, {}]


def test_a_staggered_field_has_one_more_layer(kernel):
    stop_at(kernel, "exchange.f90", "! exchanged", 2)
    kernel.run(f"%grid {CHUNK} --ghost 2")
    both = kernel.run("%%halo --boundary x-=reflect\nchunks(1)%field%density\nchunks(1)%field%flux")
    assert both.codes == [] and [one["compared"] for one in both.report["results"]] == [36, 42]
    assert kernel.run("%view chunks(1)%field%flux --stagger x").report["shape"] == [6, 21]
    assert "not allocated" in kernel.error("%halo chunks(1)%field%spare")

    stop_at(kernel, "exchange.f90", "! exchanged", 2, "outer-face")
    for options in ["", "--stagger x"]:
        finding = kernel.run(f"%halo chunks(1)%field%flux {options}").finding("halo.mismatch")
        assert (finding["side"], finding["cells"], finding["cell"]) == ("x+", 6, [13, 1])


def test_a_corner_in_three_dimensions(kernel):
    stop_at(kernel, "volume.f90", "! ready", 3, "spoil")
    cell = kernel.run("%grid --periodic x,y,z\n%halo u")
    assert sides(cell) == {(1, "x-y+z-"): (1, "never-written")}
    assert "u(0,6,2)" in cell.text and "rank 0's u(6,1,2)" in cell.text
    assert cell.report["compared"] == 8 * 7 * 13 - 6 * 5 * 7


def test_the_line_of_a_check_is_shown_once_for_all_its_findings(kernel):
    line = launch(kernel, "exchange.c", "// exchanged", 4, "shifted")
    kernel.run("%grid --cells nx,ny --origin left,bottom --ghost 2 --later")
    cell = kernel.run(f"%halo u --at {line} --continue")
    # Once in the first finding, and once where the job stands.
    assert len(cell.codes) == 2 and cell.text.count("// exchanged") == 2
