"""Plants one-line faults in a program by rule, and asks `%diagnose` for each.

A rule knows the programs' habits of naming, and nothing of any one of them.
"""

import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import Json, Kernel, program

PROGRAMS = ["plate.c", "pond.cpp", "smoke.f90", "drum.hip"]
BUFFER = r"\b(send|recv)_\w+\s*[\[(]"
MESSAGE = r"MPI_I(send|recv)\("
LOOP = r"^\s*(for \(int|do \w+ =)"
SWAPS = {"west": "east", "south": "north", "_low": "_high", "MPI_MAX": "MPI_MIN"}
SWAPS |= {new: old for old, new in SWAPS.items()} | {"MPI_SUM": "MPI_MAX"}


@dataclass(frozen=True)
class Mutant:
    file: str
    kind: str
    line: int
    text: str
    guilty: frozenset[int]

    def __str__(self) -> str:
        return f"{self.file}:{self.line} ({self.kind}) {self.text.strip()}"


def arguments(line: str, start: int) -> Iterator[tuple[int, int]]:
    """The spans of the arguments or subscripts whose bracket opens at `start`."""
    depth, first = 0, start + 1
    for at in range(start, len(line)):
        depth += (line[at] in "([") - (line[at] in ")]")
        if depth == 0 or depth == 1 and line[at] == ",":
            yield first, at
            first = at + 1
        if depth == 0:
            return


def off_by_one(line: str, end: int, steps: tuple[str, ...] = ("+", "-")) -> Iterator[str]:
    return (f"{line[:end]} {step} 1{line[end:]}" for step in steps)


def each(pattern: str, new: str | Callable[[str], str], line: str) -> Iterator[str]:
    for found in re.finditer(pattern, line):
        text = new(found[0]) if callable(new) else found.expand(new)
        yield line[: found.start()] + text + line[found.end() :]


def indices(line: str, _: str) -> Iterator[str]:
    if re.search(BUFFER, line) and " = " in line or re.search(MESSAGE, line):
        for array in re.finditer(r"\b(a|in|out|send_\w+|recv_\w+)[\[(]", line):
            for _first, end in arguments(line, array.end() - 1):
                yield from off_by_one(line, end)
    if re.match(r"\s*slot = ", line):
        yield from off_by_one(line, len(line))
    if launch := re.search(r"unpack<<<.*>>>", line):
        yield from off_by_one(line, list(arguments(line, launch.end()))[2][1])


def bounds(line: str, body: str) -> Iterator[str]:
    if re.match(LOOP, line) and re.search(BUFFER + r"|own \+=", body):
        steps = ("+", "-") if "own" in body else ("+",)
        yield from off_by_one(line, min(at for at in map(line.find, ";,") if at > 0), steps)
        yield from off_by_one(line, line.rfind(";") if ";" in line else len(line), ("-",))


def counts(line: str, _: str) -> Iterator[str]:
    if call := re.search(r"MPI_Isend\(", line):
        yield from off_by_one(line, list(arguments(line, call.end() - 1))[1][1], ("-",))
    if re.match(r"\s*shift\(", line):
        yield from off_by_one(line, line.rindex(")"), ("-",))


def datatypes(line: str, _: str) -> Iterator[str]:
    if call := re.search(r"MPI_Type_vector\(", line):
        for _first, end in list(arguments(line, call.end() - 1))[:3]:
            yield from off_by_one(line, end)


def neighbours(line: str, _: str) -> Iterator[str]:
    if re.search(rf"{MESSAGE}|^\s*shift\(", line) or re.search(BUFFER, line) and " = " in line:
        yield from each("west|east|south|north|_low|_high", SWAPS.__getitem__, line)
    yield from each(r"(MPI_Cart_shift.*)&(\w+), &(\w+)", r"\1&\3, &\2", line)


def wildcards(line: str, _: str) -> Iterator[str]:
    new = r"\1MPI_ANY_SOURCE, MPI_ANY_TAG"
    yield from each(r"(MPI_Irecv.*)\b(west|east|south|north|from), \d", new, line)


def exchanges(line: str, _: str) -> Iterator[str]:
    if call := re.match(r"(\s*)((call |block\.)?exchange\(.*)", line):
        is_fortran = call[3] == "call "
        yield call[1] + ("continue" if is_fortran else ";")
        for step in (2, 7):
            yield f"{call[1]}if (step {'/=' if is_fortran else '!='} {step}) {call[2]}"
        yield from each(r", 2\)", ", 1)", line)
        yield from each(r"&\w+, |, &\w+(?=})", "", line)


def local_indices(line: str, _: str) -> Iterator[str]:
    if not re.search(r"::|static|constexpr|\buse\b|__global__|printf", line):
        yield from each(r"(block\.)?first_[xy] \+ ", "", line)
        yield from each(
            r"(?<=[/(] )total_([xy])|(?<=[/(])total_([xy])", lambda it: f"n{it[-1]}", line
        )
        yield from each(r"first_x == 0", "nx > 0", line)
    if re.match(r"\s*(int )?first_[xy] = ", line):
        yield from each(r"\bn[xy]\b", r"(\g<0> - 1)", line)


def leftovers(line: str, _: str) -> Iterator[str]:
    if reset := re.match(r"(\s{6,})((\w+) = 0(\.0)?;?)$", line):
        yield f"{reset[1]}if ({reset[3]} > 9) {reset[2]}"


def reductions(line: str, _: str) -> Iterator[str]:
    if "MPI_Allreduce" in line:
        yield from each("MPI_MAX|MPI_SUM", SWAPS.__getitem__, line)
        new = r"\2 = \1" + (";" if line.endswith(";") else "")
        yield from each(r"(?:call )?MPI_Allreduce\(&?(\w+), &?(\w+),.*MPI_MAX.*", new, line)


def launches(line: str, _: str) -> Iterator[str]:
    yield from each(r"\((n[xy]) \+ side - 1\)", r"\1", line)


def arithmetic(line: str, _: str) -> Iterator[str]:
    """These are the same on one rank, and need the right build as the reference."""
    if "USES" in line:
        yield from each(r"(?<=[\])]) [-+] ", lambda it: " + " if "-" in it else " - ", line)


RULES = [
    *[indices, bounds, counts, datatypes, neighbours, wildcards, exchanges],
    *[local_indices, leftovers, reductions, launches, arithmetic],
]


def first_uses(lines: list[str], call: str) -> set[int]:
    """The lines that are marked as using the ghosts of an array that `call` exchanges."""
    arrays = set(re.findall(r"\w+", call[call.index("exchange") :]))
    marks = (line.partition("USES")[2].split() for line in lines)
    return {number for number, used in enumerate(marks, 1) if arrays & set(used)}


def mutants(file: str) -> list[Mutant]:
    lines = program(f"diagnose/{file}").read_text().splitlines()
    found = []
    for number, line in enumerate(lines, 1):
        later = (it for it in lines[number:] if not re.match(rf"{LOOP}|\s*(slot =|Field &)", it))
        body = next(later, "")
        for rule in RULES:
            guilty = {number} | (
                first_uses(lines, line) if rule is exchanges and "exchange(" in line else set()
            )
            for text in dict.fromkeys(rule(line, body)):
                found.append(
                    Mutant(file, rule.__name__.replace("_", " "), number, text, frozenset(guilty))
                )
    return found


def shuffled(seed: int) -> list[Mutant]:
    every = [mutant for file in PROGRAMS for mutant in mutants(file)]
    random.Random(seed).shuffle(every)
    return every


class Bed:
    """A folder with the right programs, in which faults are planted one at a time."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.results: dict[str, list[str]] = {}

    def result(self, name: str) -> list[str]:
        cell = self.kernel.run(f"%run -n 4 --timeout 20 ./{name}")
        return re.findall(r"result .*", cell.stdout)

    def right(self, file: str) -> str:
        """The name of the right program, which is built when first needed."""
        name = Path(file).stem
        if file not in self.results:
            self.kernel.build(f"diagnose/{file}")
            self.results[file] = self.result(name)
            assert self.results[file], f"{file} has printed no result"
        return name

    def plant(self, mutant: Mutant, name: str = "mutant") -> bool:
        """Builds it, and says whether it changes the result."""
        self.right(mutant.file)
        lines = self.kernel.read(mutant.file).splitlines()
        lines[mutant.line - 1] = mutant.text
        source = name + Path(mutant.file).suffix
        self.kernel.write(source, "\n".join(lines) + "\n")
        built = self.kernel.execute(f"%build {source} -o {name}")
        return built.reply["status"] == "ok" and self.result(name) != self.results[mutant.file]

    def diagnose(self, mutant: Mutant, name: str = "mutant") -> Json:
        against = f"--against ./{self.right(mutant.file)}" * (mutant.kind == "arithmetic")
        return self.kernel.run(f"%diagnose {against} -n 4 ./{name}", timeout=90).report


def place(report: Json, mutant: Mutant) -> int | None:
    """Which of the places that a verdict of `fault` names is the guilty line, counted from 1."""
    if report["verdict"] != "fault":
        return None
    cause = report["findings"][0]
    lines = dict.fromkeys(it["line"] for it in [cause, *cause["related"]])
    return next((nth for nth, line in enumerate(lines, 1) if line in mutant.guilty), None)
