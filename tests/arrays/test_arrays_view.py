"""%grid and %view."""

import numpy as np
import pytest
from PIL import Image

from arrays import launch, pictures, pixels_of, stop_at

GRID = "%grid --cells nx,ny --origin left,bottom --ghost 2"
HEAT_GRID = "%grid --cells nx,ny --origin 0,bottom --ghost 1"
SMALL = np.add.outer(10 * np.arange(4), np.arange(5))
NAN_COLOUR = (255, 0, 200)


def saved(kernel, arguments):
    kernel.run(f"%view {arguments} --save out.npy")
    return np.load(kernel.folder / "out.npy")


def test_uneven_blocks_are_stitched_sliced_and_saved(kernel):
    stop_at(kernel, "exchange.c", "// exchanged", ranks=6)
    field = np.add.outer(100.0 * np.arange(14), np.arange(23)) + 10000
    grid = kernel.run(GRID)
    assert (grid.report["cells"], grid.report["periodic"], grid.codes) == ([23, 14], ["x"], [])
    assert grid.report["blocks"][2]["neighbours"] == {"x-": [3], "x+": [3], "y-": [0], "y+": [4]}
    assert len(pictures(grid)) == 1

    np.testing.assert_array_equal(saved(kernel, "u"), field)
    np.testing.assert_array_equal(saved(kernel, "u --slice x=12"), field[:, 12])
    np.testing.assert_array_equal(saved(kernel, "u --ranks 3 --owned"), field[4:9, 11:])
    np.testing.assert_array_equal(saved(kernel, "u --ranks 3"), np.roll(field, -2, 1)[2:11, 7:])
    assert not saved(kernel, "u - (@x + 100*@y + 1e4*step)").any()
    kernel.run("%%view --log\nu --save 'a b.csv'  # as text\n\nsqrt(u) --save u.png")
    np.testing.assert_array_equal(np.loadtxt(kernel.folder / "a b.csv", delimiter=","), field)
    assert Image.open(kernel.folder / "u.png").width > 400

    view = kernel.run("%view u --window 10:12,3:4")
    assert view.report["values"] == field[3:5, 10:13].tolist()
    assert view.report["max"] == {"value": 10412, "rank": 3, "cell": [12, 4]}
    assert view.report["mean"] == field[3:5, 10:13].mean()
    assert "u[35] on rank 3" in view.text
    assert kernel.run("%view nx").report["values"] == [11, 12] * 3

    kernel.run("%grid --cells nx,ny --ghost 2")
    np.testing.assert_array_equal(saved(kernel, "u"), field)


def test_a_bad_grid_is_a_finding_and_stops_a_view(kernel):
    stop_at(kernel, "exchange.c", "// exchanged", ranks=4)
    for options, problem in [
        ("--cells nx+1,ny --origin left,bottom --ghost 2", "overlap"),
        ("--cells nx,ny-1 --origin left,bottom --ghost 2", "gap"),
        ("--cells nx,ny --origin left,bottom --ghost 8", "wide-halo"),
        ("--cells 0-nx,ny --origin left,bottom", "size"),
        ("--cells nx,ny --origin left,bottom --ghost 3 u", "shape"),
    ]:
        findings = kernel.run(f"%grid {options}").report["findings"]
        assert {(f["code"], f["problem"]) for f in findings} == {("halo.bad-grid", problem)}
    view = kernel.execute("%view u")
    assert view.reply["status"] == "error" and set(view.codes) == {"halo.bad-grid"}
    assert "larger than the allocation" in view.reply["evalue"]

    kernel.run(GRID)
    assert "nz" in kernel.error("%grid --cells nx,nz --origin left,bottom")
    assert "number of axes" in kernel.error("%grid --cells nx,ny --origin left")
    assert "no rank 9" in kernel.error("%view u --ranks 9")
    assert "selects no cells" in kernel.error("%view u --window 40:50")
    assert "rectangle" in kernel.error("%view u --ranks 0,3 --save out.npy")
    assert ".npy, .csv or .png" in kernel.error("%view u --save out.txt")
    assert not list(kernel.folder.glob("out*"))
    assert kernel.run("%view u").report["shape"] == [14, 23]
    assert kernel.run("%continue").report["state"] == "exited"
    assert "has ended" in kernel.error("%view u")


def test_every_kind_of_c_and_cpp_array(kernel):
    stop_at(kernel, "kinds.cpp", "// look")
    np.testing.assert_array_equal(saved(kernel, "global"), SMALL)
    assert "%grid --cells" in kernel.error("%view pointer")
    kernel.run("%grid --cells nx,ny")
    for array, dtype in [
        ("values", "f8"),
        ("by_reference", "f8"),
        ("this->values", "f8"),
        ("solver.values", "f8"),
        ("global", "i2"),
        ("nested", "f4"),
        ("buffers[second]", "i4"),
        ("fixed", "u1"),
        ("owned", "f8"),
        ("pointer", "f8"),
        ("padded --shape 8,ny", "f8"),
        ("rows", "f8"),
        ("by_rows", "f8"),
        ("components[:][:][2]", "f8"),
        ("cells[:].rho", "f4"),
        ("cells[:].momentum[1]", "f8"),
        ("(double *)untyped", "f8"),
        ("(nested + rows) / 2", "f8"),
    ]:
        values = saved(kernel, array)
        assert (values.tolist(), values.dtype) == (SMALL.tolist(), dtype), array
    assert saved(kernel, "reused")[0, 1] == 1
    assert saved(kernel, "huge")[1, 2] == 2**64 - 13

    for array, cause in [
        ("null", "null pointer"),
        ("dangling", "has been freed"),
        ("cached", "has been freed"),
        ("(double *)4096", "cannot be read"),
        ("small", "larger than the allocation"),
        ("empty", "is empty"),
        ("ragged", "rows differ in length"),
        ("buffers[2]", "out of bounds"),
        ("untyped", "points to void"),
        ("cells", "name a member"),
        ("pionter", 'No symbol "pionter"'),
        ("sqr(pointer)", "Did you mean `sqrt`"),
        ("pointer +", "the line ends"),
    ]:
        assert cause in kernel.error(f"%view {array}"), array
    assert "3 dimensions" in kernel.error("%halo components")
    assert kernel.run("%continue").report["exit_codes"] == {"0": 0}


def test_every_kind_of_fortran_array(kernel):
    stop_at(kernel, "kinds.f90", "! look")
    for array, dtype in [
        ("assumed", "f8"),
        ("Explicit", "f8"),
        ("plain", "f8"),
        ("ghosted", "f8"),
        ("strided", "f8"),
        ("reversed", "f8"),
        ("whole", "i8"),
        ("in_module", "f4"),
        ("store::in_module", "f4"),
        ("cells(:,:)%rho", "f8"),
        ("five(2,:,:)", "f8"),
        ("five(second,:,:)", "f8"),
    ]:
        values = saved(kernel, array)
        assert (values.tolist(), values.dtype) == (SMALL.tolist(), dtype), array
    block = kernel.run("%view ghosted --ranks 0 --window 0:2,1")
    assert block.report["values"] == [-1, 0, 1] and "ghosted(2,1)" in block.text
    kernel.run("%grid --cells nx,ny")
    assert not saved(kernel, "flat - ghosted").any()
    for array, cause in [
        ("unallocated", "not allocated"),
        ("unassociated", "not associated"),
        ("waves", "complex"),
        ("cells", "name a component"),
        ("five(3,:,:)", "out of bounds"),
    ]:
        assert cause in kernel.error(f"%view {array}"), array


def test_fortran_bounds_declare_a_volume_and_a_line(kernel):
    stop_at(kernel, "volume.f90", "! ready", ranks=3)
    z, y, x = np.indices((7, 5, 6))
    np.testing.assert_array_equal(saved(kernel, "u"), 1 + x + 10 * y + 100 * z)
    np.testing.assert_array_equal(saved(kernel, "u --slice y=2"), (11 + x + 100 * z)[:, 0])
    np.testing.assert_array_equal(saved(kernel, "line"), np.arange(1, 8) ** 2)
    assert "u(6,5,7) on rank 2" in kernel.run("%view u").text
    # gdb takes `rank` for the intrinsic.
    assert kernel.run("%view rank").report["values"] == [0, 1, 2]
    grid = kernel.run("%grid --cells size(line)-2 --origin nz*rank/ranks --ghost 1")
    assert [block["origin"] for block in grid.report["blocks"]] == [[0], [2], [4]]


def test_device_memory_is_viewed_beside_the_hosts(kernel):
    stop_at(kernel, "exchange.hip", "// exchanged", ranks=2)
    kernel.run("%grid --cells nx,NY --origin left,0 --ghost G")
    field = np.add.outer(100 * np.arange(6), np.arange(20)) + 10000
    np.testing.assert_array_equal(saved(kernel, "u"), field)
    np.testing.assert_array_equal(saved(kernel, "host - u"), -field)
    assert "virtual GPU's memory" in kernel.run("%view u").text
    assert "dangling" in kernel.error("%view freed")
    assert "larger than the allocation" in kernel.error("%view buffer")


@pytest.mark.parametrize("fault", ["nan", "spike"])
def test_one_bad_cell_in_a_million_stands_out(kernel, fault):
    line = launch(kernel, "heat.c", "// exchanged", 2, f"1100 1000 5 {fault}")
    kernel.run(f"%break {line} if step == 3\n%continue\n{HEAT_GRID}")
    clean = kernel.run("%view u")
    assert clean.report["odd"] == [] and pixels_of(pictures(clean)[0], NAN_COLOUR) == 0
    cell = kernel.run(f"%break {line}\n%continue\n%view u")
    if fault == "nan":
        assert cell.report["nan"] == {
            "count": 1,
            "first": {"value": None, "rank": 1, "cell": [3, 501]},
        }
        assert pixels_of(pictures(cell)[0], NAN_COLOUR) > 100
    else:
        assert cell.report["odd"] == [{"value": -5, "rank": 1, "cell": [3, 501]}]
    assert saved(kernel, "u").shape == (1000, 1100)


def test_an_animation_has_a_frame_for_every_kth_pass(kernel):
    line = launch(kernel, "heat.c", "// exchanged", 2, "12 8 10")
    kernel.run(f"{HEAT_GRID} --later")
    cell = kernel.run(f"%view u --at {line} --every 3 --save heat.png --continue")
    assert (cell.report["state"], cell.report["frames"]) == ("exited", 4)
    (film,) = pictures(cell)
    assert film.n_frames == Image.open(kernel.folder / "heat.png").n_frames == 4
    middle = (film.width // 4, film.height // 4)
    first = film.getpixel(middle)
    film.seek(3)
    assert film.getpixel(middle) != first
