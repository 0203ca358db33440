"""%run: launching, output, endings, and what is left behind."""

import json
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from harness import HALOSCOPE, MPIS, still_alive

both_mpis = pytest.mark.parametrize("mpi", MPIS)


def lines_of(rank, output):
    """What one rank printed, from the merged output."""
    lines = []
    for line in output.splitlines():
        label, text = line[1:].split("] ", 1)
        ranges = [part.split("-") for part in label.split(",")]
        if any(int(bounds[0]) <= rank <= int(bounds[-1]) for bounds in ranges):
            lines.append(text)
    return lines


def start_sleepers(kernel, mpi):
    kernel.build("launch/behave.c", options=f"--mpi {mpi}")
    request = kernel.start("%run -n 3 ./behave sleep")
    kernel.await_output(request, "asleep")
    family = kernel.family()
    ranks = [process for process in family if process.name() == "behave"]
    assert len(ranks) == 3
    return request, family, ranks


@both_mpis
def test_a_program_is_launched_by_its_own_mpi(kernel, mpi):
    kernel.build("launch/ring.c", options=f"--mpi {mpi}")
    cell = kernel.run("%run -n 4 ./ring")
    assert (cell.report["kind"], cell.report["state"], cell.codes) == ("run", "exited", [])
    assert cell.report["exit_codes"] == {"0": 0, "1": 0, "2": 0, "3": 0}
    for rank in range(4):
        assert lines_of(rank, cell.stdout) == ["world of 4", f"got {(rank + 3) % 4}"]
    assert cell.stdout.count("world of 4") < 4


@pytest.mark.parametrize(("built", "launched"), [MPIS, MPIS[::-1]])
def test_the_wrong_launcher_is_found_out(kernel, built, launched):
    kernel.build("launch/ring.c", options=f"--mpi {built}")
    finding = kernel.run(f"%run -n 2 --mpi {launched} ./ring").finding("mpi.world-size")
    assert (finding["asked"], finding["seen"], finding["ranks"]) == (2, 1, [0, 1])


def test_a_script_can_start_a_program_of_another_mpi(kernel):
    kernel.build("launch/ring.c", options="--mpi mpich")
    kernel.run("%%writefile go.sh\n#!/bin/sh\n./ring")
    kernel.run("!chmod +x go.sh\n%env HALOSCOPE_MPI=openmpi")
    assert kernel.run("%run -n 2 ./go.sh").codes == []
    kernel.edit("go.sh", "ring", "rin?")
    assert kernel.run("%run -n 2 ./go.sh").codes == ["mpi.world-size"]
    assert kernel.run("%run -n 2 --mpi mpich ./go.sh").codes == []


def test_each_rank_keeps_its_order(kernel):
    kernel.build("launch/behave.c")
    output = kernel.run("%run -n 3 ./behave count").stdout
    for rank in range(3):
        expected = [f"line {i if i % 3 else i + 1000 * rank}" for i in range(500)]
        assert lines_of(rank, output) == expected


@both_mpis
def test_every_rank_has_its_own_exit_code(kernel, mpi):
    kernel.build("launch/behave.c", options=f"--mpi {mpi}")
    report = kernel.run("%run -n 3 ./behave codes").report
    assert (report["state"], report["exit_codes"]) == ("exited", {"0": 0, "1": 1, "2": 2})


@both_mpis
def test_a_killed_rank_is_named_with_its_signal(kernel, mpi):
    kernel.build("launch/behave.c", options=f"--mpi {mpi}")
    cell = kernel.run("%run -n 2 ./behave die")
    assert (cell.report["state"], cell.report["exit_codes"]["1"]) == ("crashed", 137)
    assert cell.finding("crash.signal")["ranks"] == [1]
    assert "SIGKILL" in cell.text


def test_arguments_and_input_reach_the_program_untouched(kernel):
    kernel.build("launch/behave.c", options="-o 'my program'")
    (kernel.folder / "my deck").write_text("seven\n")
    output = kernel.run("%run -n 2 './my program' echo : -n 'a b' '$(x)' < 'my deck'").stdout
    assert lines_of(0, output) == ["<:><-n><a b><$(x)> read seven"]
    assert lines_of(1, output) == ["<:><-n><a b><$(x)> read nothing"]


def test_odd_output_stays_text(kernel):
    kernel.build("launch/behave.c")
    cell = kernel.run("%run ./behave bytes")
    assert (cell.stdout, cell.stderr) == ("[0] caf\ufffd <b>bold</b>\n", "[0] no newline\n")
    assert "<b>bold" not in cell.html


def test_a_timeout_ends_the_job(kernel):
    kernel.build("launch/behave.c")
    cell = kernel.run("%run -n 2 --timeout 2s ./behave sleep")
    assert (cell.report["timed_out"], cell.codes) == (True, ["run.timeout"])
    assert still_alive(kernel.family()) == []


def test_endless_output_is_cut_off_and_memory_stays_flat(kernel):
    kernel.build("launch/behave.c")
    cell = kernel.run("%run -n 2 --timeout 3 ./behave flood")
    assert len(cell.stdout.splitlines()) == 5000
    assert "5000 lines" in cell.stderr and "haloscope-output.log" in cell.stderr
    assert "floods" in (kernel.folder / "haloscope-output.log").read_text()

    before = kernel.process.memory_info().rss
    kernel.run(f"%run -n 2 --timeout 4 yes {'x' * 1000}")
    assert (kernel.folder / "haloscope-output.log").stat().st_size == 16 << 20
    assert kernel.process.memory_info().rss - before < 12 << 20


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("%run -n 0 true", "at least 1"),
        ("%run -n -2 true", "at least 1"),
        ("%run -n 100000 true", "the limit is"),
        ("%run ./absent", "no program ./absent"),
        ("%run ring.c", "%build ring.c"),
        ("%run --timeot 3 true", "--timeout"),
        ("%run --timeout soon true", "such as 30s"),
        ("%run true < absent", "no input file absent"),
        ("%run true > log", "not run by a shell"),
        ("%env PATH=/absent\n%run -n 2 /bin/true", "no MPI launcher"),
    ],
)
def test_a_mistake_is_named_and_the_next_cell_works(kernel, code, said):
    kernel.copy("launch/ring.c")
    assert said in kernel.error(code)
    assert kernel.run("%run /bin/echo fine").stdout == "[0] fine\n"


def test_a_launcher_that_fails_is_quoted(kernel):
    kernel.build("launch/ring.c", options="--mpi openmpi")
    # One stops Open MPI 4, and the other 5.
    kernel.run("%env OMPI_MCA_plm=absent\n%env PRTE_MCA_rmaps=absent")
    assert "absent" in kernel.error("%run -n 2 ./ring")


@both_mpis
def test_an_interrupt_leaves_no_rank_running(kernel, mpi):
    request, family, ranks = start_sleepers(kernel, mpi)
    kernel.interrupt()
    kernel.finish(request, timeout=60)
    paused = {psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP}
    assert all(rank.status() in paused for rank in still_alive(ranks, patience=0))
    kernel.run("%kill")
    assert still_alive(family) == []


@both_mpis
@pytest.mark.parametrize("victim", ["restart", "kernel", "lead", "node"])
def test_nothing_is_left_behind(kernel, mpi, victim):
    request, family, ranks = start_sleepers(kernel, mpi)
    folder = Path(ranks[0].environ()["HALOSCOPE_RANK_DIR"]).parent
    if victim == "restart":
        kernel.manager.restart_kernel()
    elif victim == "kernel":
        kernel.process.kill()
    else:
        next(process for process in family if process.cmdline()[1:2] == [victim]).kill()
        assert "agent has died" in kernel.finish(request).reply["evalue"]
        assert kernel.run("%run echo fine").stdout == "[0] fine\n"
    assert still_alive(family) == []
    time.sleep(0.1)
    assert not folder.exists()


def test_check_from_a_terminal(kernel):
    kernel.build("launch/behave.c")

    def check(*words):
        command = [HALOSCOPE, "check", "-n", "2", *words]
        return subprocess.run(command, cwd=kernel.folder, capture_output=True, text=True)

    passed = check("--json", "./behave", "bytes")
    assert (passed.returncode, json.loads(passed.stdout)["state"]) == (0, "exited")
    assert "bold" in passed.stderr
    failed = check("./behave", "codes")
    assert (failed.returncode, "exited with code 1" in failed.stdout) == (1, True)
    assert check("./absent").returncode == 2
