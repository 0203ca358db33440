"""Seeded decompositions, exchanges and faults, against the truth that made them."""

import itertools
import math
import random
from dataclasses import dataclass

import pytest

COUNTS = [[3], [2], [2, 2], [3, 2], [2, 2], [2, 2, 2]]


@dataclass
class Boxes:
    counts: list
    lengths: list
    periodic: list
    width: int
    depth: int

    @classmethod
    def made(cls, chance, counts):
        width = chance.randint(1, 2)
        lengths = [[chance.randint(9, 13) for _ in range(count)] for count in counts]
        periodic = [chance.randint(0, 1) for _ in counts]
        return cls(counts, lengths, periodic, width, chance.randint(1, width))

    @property
    def places(self):
        """By rank."""
        return list(itertools.product(*map(range, self.counts)))

    def cells(self, place):
        return [lengths[at] for lengths, at in zip(self.lengths, place, strict=True)]

    def element(self, place, index):
        sizes = [cells + 2 * self.width for cells in self.cells(place)]
        offset = sum((at + self.width) * math.prod(sizes[:axis]) for axis, at in enumerate(index))
        return f"u[{offset}]"

    def start(self, kernel, axis=-1, way=0, pack=0, unpack=0):
        def braced(values):
            return str(values).replace("[", "{").replace("]", "}")

        dims = len(self.counts)
        kernel.write(
            "boxes.h",
            f"enum {{DIMS = {dims}, DEPTH = {self.depth}, FAULTY_AXIS = {axis}, FAULTY_WAY = {way},"
            f" PACK_SLIP = {pack}, UNPACK_SLIP = {unpack}}};\n"
            f"int counts[] = {braced(self.counts)}, periodic[] = {braced(self.periodic)},"
            f" ghost[3] = {braced([self.width] * dims)},"
            f" lengths[3][3] = {braced(self.lengths + [[1]] * (3 - dims))};\n",
        )
        kernel.build("history/boxes.c")
        line = kernel.line("boxes.c", "exchanged")
        kernel.run(
            f"%debug -n {len(self.places)} ./boxes\n%break boxes.c:{line} --hit 4\n%continue"
        )


@pytest.mark.parametrize(("seed", "counts"), list(enumerate(COUNTS)))
def test_the_grid_and_each_trail_are_the_true_ones(kernel, seed, counts):
    chance = random.Random(seed)
    boxes = Boxes.made(chance, counts)
    boxes.start(kernel)
    grid = kernel.run("%grid u").report
    assert grid["periodic"] == list(itertools.compress("xyz", boxes.periodic))
    assert [(it["origin"], it["cells"], it["ghost"]) for it in grid["blocks"]] == [
        (
            [sum(lengths[:at]) for lengths, at in zip(boxes.lengths, place, strict=True)],
            boxes.cells(place),
            [boxes.width] * len(counts),
        )
        for place in boxes.places
    ]
    cell = kernel.run("%halo")
    assert cell.codes == [] and {it["border"] for it in cell.report["exchanges"]} == {"agreed"}

    unpack, pack, compute = (
        kernel.line("boxes.c", f"/* {it} ") for it in ["unpack", "pack", "compute"]
    )
    for _ in range(6):
        place, axis = chance.choice(boxes.places), chance.randrange(len(counts))
        ways = [
            way for way in (-1, 1) if boxes.periodic[axis] or 0 <= place[axis] + way < counts[axis]
        ]
        way, layer = chance.choice(ways), chance.randrange(boxes.depth)
        beside = (*place[:axis], (place[axis] + way) % counts[axis], *place[axis + 1 :])
        ghost = [chance.randrange(cells) for cells in boxes.cells(place)]
        source = list(ghost)
        ghost[axis] = -1 - layer if way < 0 else boxes.cells(place)[axis] + layer
        source[axis] = boxes.cells(beside)[axis] - 1 - layer if way < 0 else layer
        rank, owner = boxes.places.index(place), boxes.places.index(beside)
        steps = kernel.run(f"%why {boxes.element(place, ghost)} --ranks {rank}").report["steps"]
        assert [(it["what"], it["rank"]) for it in steps] == [
            ("copied", rank),
            ("received", rank),
            ("sent", owner),
            ("copied", owner),
            ("computed", owner),
        ]
        assert [steps[it]["line"] for it in (0, 3, 4)] == [unpack, pack, compute]
        assert (steps[4]["element"], steps[4]["pass"]) == (boxes.element(beside, source), 3)


@pytest.mark.parametrize(("seed", "counts"), list(enumerate(COUNTS, 100)))
def test_a_slip_in_a_flat_field_is_blamed_on_its_line(kernel, seed, counts):
    chance = random.Random(seed)
    end = ["pack", "unpack"][seed % 2]
    axis, way = chance.randrange(len(counts)), chance.randint(0, 1)
    Boxes.made(chance, counts).start(kernel, axis, way, **{end: 1})
    line = kernel.line("boxes.c", f"/* {end} ")
    finding = kernel.run("%halo u").finding("halo.border")
    assert (finding["line"], finding["side"][0]) == (line, "xyz"[axis])
    assert kernel.run("%halo").finding("halo.border")["line"] == line
