"""Each limit of docs/limits.md: past it comes a quick refusal, under a cap on memory."""

import socket
import struct
import subprocess

import pytest

from harness import BIN, ROOT, Kernel

# The kernel's children inherit it.
CAP = ["prlimit", f"--data={1 << 30}"]
CPU_SECONDS = 3
PAGE = (ROOT / "docs/limits.md").read_text()


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    with Kernel(tmp_path_factory.mktemp("limits"), prefix=CAP) as kernel:
        yield kernel


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    with Kernel(tmp_path_factory.mktemp("limits"), prefix=CAP) as kernel:
        kernel.build("launch/large.c")
        kernel.run(f"%debug ./large\n%break large.c:{kernel.line('large.c', 'mapped')}\n%continue")
        kernel.run("%grid --cells side,side --origin 0,0 --ghost 0")
        yield kernel


def refusal(kernel, code):
    """Processor time stands for the wait, since a busy machine stretches only the clock."""
    before = sum(kernel.process.cpu_times()[:4])
    cell = kernel.execute(code, timeout=60)
    assert cell.reply["status"] == "error", cell.text[:500]
    assert sum(kernel.process.cpu_times()[:4]) - before < CPU_SECONDS
    assert kernel.process.memory_info().rss < 200 << 20
    return cell.reply["evalue"]


@pytest.mark.parametrize(
    ("code", "said", "stated"),
    [
        ("%run -n 513 true", "the limit is 512", "| 512 |"),
        ("%run -n 99999999999 true", "whole number", "| 512 |"),
        ("%alloc --dry-run --site slurm -N 1000 --ranks-per-node 1001", "is 1000000", "1,000,000"),
        ("%alloc -N 4000000000 --ranks-per-node 4000000000", "is 1000000", "1,000,000"),
        ("%stacks --ranks 0-4000000000", "can be named, 999999", "1,000,000"),
        ("%run --timeout 1e18 true", "up to a year", "A year"),
        ("%alloc --idle 9999999999h", "up to a year", "A year"),
        ("%env A=" + "a" * 128_000, "the limit is 128000", "128,000"),
        ("%print " + "-" * 4096 + "1", "the limit is 4096", "4,096"),
        ("%grid --cells " + "1+" * 2048 + "1", "the limit is 4096", "4,096"),
        ("!truncate -s 9G a.log\n%invariant --log a.log $1 > 0", "is 256 MiB", "256 MiB"),
        ("!truncate -s 257M a.c\n%build a.c", "is 256 MiB", "256 MiB"),
        ("%list /dev/zero", "not a plain file", "a pipe or a device"),
        ("!mkfifo pipe.c\n%scope pipe.c:1", "not a plain file", "a pipe or a device"),
    ],
    ids=lambda value: value[:24],
)
def test_past_a_limit(capped, code, said, stated):
    assert said in refusal(capped, code)
    assert stated in PAGE


def test_the_most_ranks_can_be_asked_for(capped):
    script = capped.run("%alloc --dry-run --site slurm -N 1000 --ranks-per-node 1000").text
    assert "--nodes=1000" in script


def test_output_past_the_limit_is_cut_off_and_the_cell_carries_on(capped):
    cell = capped.run("!head -c 100M /dev/zero | tr '\\0' x\n%pwd")
    assert "limit of 5000 lines or 512 KiB" in cell.stderr and "5,000 lines or 512 KiB" in PAGE
    assert len(cell.stdout) <= 512 << 10 and cell.report["kind"] == "pwd"
    assert (capped.folder / "haloscope-output.log").stat().st_size == 16 << 20


def test_an_array_too_large_to_pull_can_be_looked_at_in_parts(stopped):
    assert "8 GiB, and the limit is 4 GiB" in refusal(stopped, "%pull zeros")
    stopped.run("%view zeros --window 32760:32767,32767:32767 --save corner.csv")
    assert (stopped.folder / "corner.csv").read_text().count("0") >= 8


def test_a_grid_too_large_for_any_machine(stopped):
    said = refusal(stopped, "%view zeros --shape side*side,side*side")
    assert "too large" in said


@pytest.mark.parametrize(("before", "after"), [("abs(", ")"), ("- ", ""), ("", "+side")])
def test_a_rule_may_have_250_terms(stopped, before, after):
    def rule(terms):
        return f"%invariant r: {before * (terms - 2)}side{after * (terms - 2)} != 1"

    assert stopped.run(rule(250)).codes == []
    assert "at most 250 terms" in refusal(stopped, rule(251))


@pytest.mark.parametrize(("before", "after"), [("(", ")"), ("!!", ""), ("", "*1")])
def test_the_debugger_survives_the_deepest_expression(stopped, before, after):
    cell = stopped.run(f"%print {before * 2047}1{after * 2047}")
    assert cell.report["values"] == {"0": "1"}


def test_cuda_fortran_nested_too_deeply(capped):
    deep = "(" * 200 + "1" + ")" * 200
    said = refusal(capped, f"!printf 'i = 1\\ni = {deep}\\nend' > a.cuf\n%build a.cuf")
    assert "a.cuf:2" in said and "200 deep" in said and "200" in PAGE


def test_loops_nested_too_deeply_to_be_scoped(capped):
    nest = "".join(f"do i{n} = 1, 2\n" for n in range(25)) + "s = s + 1\n" + "end do\n" * 25
    capped.run(f"%%writefile nest.f90\n{nest}end")
    assert "more than 24 deep" in capped.run("%scope nest.f90:1").text and "24 deep" in PAGE
    assert capped.run("%scope nest.f90:2").report["reductions"] == {"s": "+"}


def test_the_programs_own_messages_have_no_limit(capped):
    capped.build("launch/large.c")
    cell = capped.run("%run -n 2 ./large")
    assert (cell.codes, cell.stdout) == ([], f"[1] received {1 << 24}\n")


def test_an_agent_refuses_a_message_by_its_announced_length():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(struct.pack("<I", (64 << 20) + 1))
        command = [*CAP, BIN / "haloscope-agent", "lead"]
        agent = subprocess.run(command, stdin=theirs.fileno(), capture_output=True, timeout=60)
    assert agent.returncode == 1 and "over the limit" in agent.stderr.decode()
    assert "64 MiB" in PAGE
