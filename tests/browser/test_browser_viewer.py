"""The array viewer."""

import io
import re

from PIL import Image
from playwright.sync_api import expect

SCREENFUL = 1500 * 1100 * 4


class Viewer:
    def __init__(self, lab, output):
        self.page, self.node = lab.page, output.locator(".haloscope-viewer")
        self.canvas, self.readout = (
            self.node.locator("canvas"),
            self.node.locator(".haloscope-readout"),
        )
        self.settle()
        self.canvas.scroll_into_view_if_needed()

    def settle(self):
        expect(self.node).to_have_attribute("aria-busy", "false")

    def shows(self, pattern):
        expect(self.canvas).to_have_attribute("aria-label", re.compile(pattern))
        self.settle()

    def spot(self, across, down):
        """Both count from 0 to 1 over the canvas."""
        box = self.canvas.bounding_box()
        return box["x"] + across * box["width"], box["y"] + down * box["height"]

    def hover(self, across, down, pattern):
        self.page.mouse.move(0, 0)
        expect(self.readout).to_contain_text("zooms")
        self.page.mouse.move(*self.spot(across, down))
        expect(self.readout).to_contain_text(re.compile(pattern))
        return [int(it) for it in re.search(pattern, self.readout.text_content()).groups()]

    def zoom(self, times):
        for _ in range(times):
            self.page.keyboard.down("Control")
            self.page.mouse.wheel(0, -150)
            self.page.keyboard.up("Control")
            self.page.wait_for_timeout(100)
            self.settle()

    def corner(self):
        """The colour of its margin."""
        return Image.open(io.BytesIO(self.canvas.screenshot())).convert("RGB").getpixel((2, 2))


def stopped_plate(lab, cells, *more, options=""):
    place = lab.copy("browser/plate.c", "exchanged")
    launch = f"%build plate.c {options}\n%debug -n 4 ./plate {cells}\n%break {place}\n%continue"
    lab.open(launch, *more)
    lab.run(0)
    return place


def test_hover_click_ghosts_and_a_job_that_moves_on(lab):
    stopped_plate(lab, 64, "%view u", "%continue")
    viewer = Viewer(lab, lab.run(1))
    viewer.shows("u, x 0 to 63, y 0 to 63$")
    cell = r"u\[(\d+)\]\[(\d+)\] = (\d+) at \((\d+), (\d+)\) on rank (\d+)"
    row, column, value, x, y, rank = viewer.hover(0.5, 0.35, cell)
    assert (value, rank, row, column) == (10000 * y + x, 2, y - 32 + 1, x)
    lab.photograph("viewer")

    lab.page.mouse.click(*viewer.spot(0.5, 0.35))
    why = lab.cell(f"%why --ranks 2 u[{row}][{column}]")
    expect(why.locator(".jp-OutputArea")).to_contain_text(lab.copy("browser/plate.c", "fill"))

    viewer.node.get_by_label("Ghosts").check()
    viewer.shows("y 31 to 48")
    ghost = r"u\[(\d+)\]\[\d+\] = (\d+) ghost at \((\d+), 48\) on rank (\d+)"
    row, value, x, rank = viewer.hover(0.5, 0.035, ghost)
    assert (row, value, rank) == (17, 480000 + x, 2)
    lab.photograph("viewer-ghosts")
    viewer.node.get_by_label("Ghosts").uncheck()
    viewer.shows("y 0 to 63")

    assert min(viewer.corner()) > 240
    lab.go_dark()
    assert max(viewer.corner()) < 40
    lab.photograph("viewer-dark")

    # The next pass has added 1, which this picture must never show.
    lab.run(3)
    viewer.canvas.scroll_into_view_if_needed()
    viewer.node.get_by_title("Zoom in").click()
    expect(viewer.readout).to_contain_text("The job has moved on")
    expect(viewer.node.get_by_label("Ghosts")).to_have_count(0)
    viewer.settle()
    _, _, value, x, y, _ = viewer.hover(0.5, 0.35, cell)
    assert value == 10000 * y + x
    expect(viewer.readout).not_to_contain_text("%why")


def test_a_zoom_into_a_huge_field_moves_less_than_a_screenful(lab):
    received = []
    lab.page.on(
        "websocket", lambda it: it.on("framereceived", lambda got: received.append(len(got)))
    )
    grid = "%grid --cells n,mesh.rows --origin 0,rank*mesh.rows --ghost 0,1"
    stopped_plate(lab, 8192, f"{grid}\n%view u", options="--no-check")
    viewer = Viewer(lab, lab.run(1))
    viewer.shows("x 0 to 8191, y 0 to 8191")
    lab.page.mouse.move(*viewer.spot(0.4, 0.3))
    received.clear()
    viewer.zoom(11)
    viewer.shows("with numbers")
    # All the steps together, from the whole field down to its numbers.
    assert 0 < sum(received) < SCREENFUL
    lab.photograph("viewer-numbers")

    cell = r"= (\d+) at \((\d+), (\d+)\)"
    value, x, y = viewer.hover(0.6, 0.5, cell)
    assert value == 10000 * y + x
    received.clear()
    lab.page.mouse.down()
    lab.page.mouse.move(*viewer.spot(0.2, 0.5), steps=4)
    lab.page.mouse.up()
    viewer.settle()
    assert viewer.hover(0.2, 0.5, cell) == [value, x, y]
    assert sum(received) < SCREENFUL / 100


def test_the_passes_of_an_animation_outlast_the_job(lab):
    place = lab.copy("browser/plate.c", "exchanged")
    lab.open(f"%build plate.c\n%debug -n 4 ./plate 16\n%view u --at {place} --continue")
    viewer = Viewer(lab, lab.run(0))
    title = viewer.node.locator(".haloscope-viewer-title")
    viewer.node.get_by_label("Pass").fill("3")
    expect(title).to_have_text("u, pass 4")
    value, x, y = viewer.hover(0.5, 0.5, r"= (\d+) at \((\d+), (\d+)\)")
    assert value == 10000 * y + x + 3
    lab.photograph("viewer-animation")
    viewer.node.get_by_role("button", name="Play").click()
    expect(title).to_have_text("u, pass 2")
    viewer.node.get_by_role("button", name="Pause").click()
    viewer.settle()
    paused = title.text_content()
    lab.page.wait_for_timeout(500)
    assert title.text_content() == paused


def test_slices_of_a_volume_and_a_line_in_fortrans_subscripts(lab):
    place = lab.copy("arrays/volume.f90", "! ready")
    lab.open(
        f"%build volume.f90\n%debug -n 2 ./volume\n%break {place}\n%continue",
        "%view u",
        "%view line",
    )
    lab.run(0)
    viewer = Viewer(lab, lab.run(1))
    cell = r"u\((\d+),(\d+),(\d+)\) = (\d+) at .* on rank (\d+)"
    for plane, rank in [(7, 1), (2, 0)]:
        viewer.node.get_by_label("Slice along z").fill(str(plane))
        viewer.settle()
        i, j, *rest = viewer.hover(0.5, 0.5, cell)
        assert rest == [plane, i + 10 * (j - 1) + 100 * (plane - 1), rank]
    viewer.node.get_by_label("Plane").select_option("x–z")
    viewer.shows("x 1 to 6, z 1 to 7, with numbers")
    lab.photograph("viewer-volume")

    viewer = Viewer(lab, lab.run(2))
    index, value = viewer.hover(0.7, 0.5, r"line\((\d+)\) = (\d+)")
    assert value == index**2
    lab.photograph("viewer-line")
