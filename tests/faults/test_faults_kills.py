"""Each process is killed in turn, at seeded moments. docs/robustness.md gives the method."""

import contextlib
import json
import os
import random
import re
import shutil
import sys
import time

import psutil
import pytest

from harness import MPIS, Kernel, role, still_alive
from sandbox import SOAK, contents
from testbed import stand_ins
from waiting import PATIENCE, wait_until

FOR_EVER = 10**9
IDLE = ("kernel", "sweep")
# What a cell must say of each one's death.
CAUSES = {
    "steps": r"SIGKILL",
    "rank": r"ended from outside|launcher ended before it had started a rank",
    "launcher": r"launcher.* was killed by SIGKILL",
    "gdb": r"gdb (has )?died",
    "node": r"node's agent (has died|did not start)",
    "lead": r"job's agent has died",
}


def trials(victims, short, full):
    return pytest.mark.parametrize(
        ("victim", "trial"), [(it, n) for it in victims for n in range(full if SOAK else short)]
    )


@pytest.fixture
def dice(request):
    return random.Random(f"{SOAK} {request.node.name}")


@pytest.fixture(scope="module")
def rehearsed(tmp_path_factory):
    """For each MPI, a folder with the program, and how long each cell of a session takes there."""
    found = {}
    for mpi in MPIS:
        folder = tmp_path_factory.mktemp(mpi)
        with Kernel(folder) as kernel:
            kernel.build("faults/steps.c", options=f"--mpi {mpi}")
            kernel.run("%run -n 2 ./steps 1")
            session = [
                f"%debug -n 2 ./steps {FOR_EVER}",
                f"%break steps.c:{kernel.line('steps.c', '// each step')} if step % 20 == 0",
                "%continue",
                "%print step",
                "%stacks",
                "%view u --ranks 0",
                "%why u[0]",
                "%next",
                "%continue",
            ]
            found[mpi] = folder, [(code, seconds(kernel, code)) for code in session]
    return found


def seconds(kernel, code):
    started = time.monotonic()
    kernel.run(code)
    return time.monotonic() - started


def kill(kernel, dice, is_victim):
    """Kills one of the kernel's descendants, as soon as there is one that `is_victim`."""

    def strike():
        found = [p for p in kernel.process.children(recursive=True) if is_victim(p)]
        if found:
            # Between fork and exec, a child passes for its parent.
            found = [p for p in found if p.ppid() not in [other.pid for other in found]]
            dice.choice(found).kill()
        return found

    def try_to_strike():
        with contextlib.suppress(psutil.NoSuchProcess):
            return strike()

    assert wait_until(try_to_strike), "the victim never came"


def acting_as(victim):
    def is_launcher(process):
        return role(process).startswith(("mpirun", "mpiexec", "orterun"))

    return is_launcher if victim == "launcher" else lambda process: role(process) == victim


def said(cell):
    return f"{cell.text}\n{cell.stderr}\n{cell.reply.get('evalue', '')}"


def begin(kernel, dice, folder, cells, may_be_plain):
    """Runs a session up to a seeded moment. Gives the running cell, and those that would follow."""
    shutil.copytree(folder, kernel.folder, dirs_exist_ok=True)
    if may_be_plain and dice.random() < 0.3:
        cells = [(f"%run -n 2 ./steps {FOR_EVER}", cells[0][1])]
    # A launch has the most phases.
    index = 0 if dice.random() < 0.4 else dice.randrange(len(cells))
    for code, _ in cells[:index]:
        kernel.run(code)
    code, duration = cells[index]
    request = kernel.start(code)
    time.sleep(delay := dice.random() ** 2 * duration * 1.2)
    print(f"{delay:.3f} s into {code}")
    return request, [code for code, _ in cells[index + 1 :]] + ["%continue"] * 2


def expect_cause(kernel, request, later, cause):
    """The running cell names it, or else a later one does before any fails."""
    cell = kernel.finish(request, PATIENCE)
    while not re.search(cause, said(cell)):
        print(said(cell)[:300])
        assert later and cell.reply["status"] == "ok", said(cell)
        assert not cell.bundles or cell.codes == [], said(cell)
        cell = kernel.execute(later.pop(0), PATIENCE)
    print(said(cell))
    assert not cell.bundles or set(cell.codes) <= {"crash.signal"}, "the program is not to blame"


@trials(CAUSES, short=2, full=20)
def test_a_process_of_a_job(sandbox, rehearsed, dice, victim, trial):
    with sandbox.kernel() as kernel:
        request, later = begin(kernel, dice, *rehearsed[MPIS[trial % 2]], victim != "gdb")
        kill(kernel, dice, acting_as(victim))
        expect_cause(kernel, request, later, CAUSES[victim])
        assert "from 8: 2" in kernel.run("%run -n 2 ./steps 2", PATIENCE).stdout
        sandbox.assert_clean(*IDLE)
    sandbox.assert_clean()


@pytest.mark.parametrize("trial", range(3))
def test_ranks_that_fail_for_want_of_their_launcher_are_not_blamed(kernel, trial):
    """As those in MPI_Init do, sooner than the launcher is next looked at."""
    script = kernel.folder / "fails"
    script.write_text("#!/bin/sh\nexec <gate\ntouch ready.$$\nread -r word\nexit 1\n")
    script.chmod(0o755)
    os.mkfifo(kernel.folder / "gate")
    with open(kernel.folder / "gate", "r+b", buffering=0):
        request = kernel.start("%run -n 2 --mpi openmpi ./fails")
        assert wait_until(lambda: len(list(kernel.folder.glob("ready.*"))) == 2)
        (launcher,) = filter(acting_as("launcher"), kernel.process.children(recursive=True))
        launcher.kill()
        assert not still_alive([launcher])
    expect_cause(kernel, request, [], CAUSES["launcher"])


@trials(["kernel"], short=2, full=20)
def test_the_kernel_during_a_job(sandbox, rehearsed, dice, victim, trial):
    with sandbox.kernel() as kernel:
        begin(kernel, dice, *rehearsed[MPIS[trial % 2]], True)
        kernel.process.kill()
        sandbox.assert_clean()


# With PR_SET_CHILD_SUBREAPER, orphans stay the kernel's descendants, as the batch job is.
ADOPT = "import ctypes,os,sys; ctypes.CDLL(None).prctl(36,1); os.execv(sys.argv[1], sys.argv[1:])"
ADOPTING = [sys.executable, "-S", "-c", ADOPT]


@trials(["hold", "lead", "remote-node", "launcher"], short=1, full=6)
def test_a_process_of_an_allocation(sandbox, rehearsed, dice, tmp_path, victim, trial):
    with sandbox.kernel(stand_ins(tmp_path / "pbs"), ADOPTING) as kernel:
        kernel.run("%alloc --nodes 1 --ranks-per-node 2")
        request, later = begin(kernel, dice, *rehearsed[MPIS[trial % 2]], True)
        kill(kernel, dice, acting_as(victim))
        expect_cause(kernel, request, later, r"agent|allocation|launcher.* was killed")
        kernel.run("%alloc --nodes 1 --ranks-per-node 2", PATIENCE)
        assert "from 8: 2" in kernel.run("%run -n 2 ./steps 2", PATIENCE).stdout
        kernel.run("%release --all")
        sandbox.assert_clean(*IDLE)


SLOW = {
    "shell": "!sleep 600 | cat; echo never",
    "bash": "%%bash\ntrap '' TERM\nsleep 600\necho never",
    "sources": "%build waits.c",
    "hip": "%build waits.hip",
    "make": "%build .",
    "scope": f"%scope steps.c:advance --insert ./steps {FOR_EVER}",
}


@trials(SLOW, short=1, full=2)
def test_the_kernel_during_a_command(sandbox, dice, victim, trial):
    with sandbox.kernel() as kernel:
        if victim == "scope":
            kernel.build("faults/steps.c", options="-- -DSERIAL")
        os.mkfifo(kernel.folder / "pipe")
        for name in ["waits.c", "waits.hip"]:
            (kernel.folder / name).write_text('#include "pipe"\n')
        (kernel.folder / "Makefile").write_text("half:\n\techo half > $@; sleep 600\n")
        before = contents(kernel.folder)
        kernel.start(SLOW[victim])
        busy = re.compile("sleep|cc1|clang.*|steps")
        assert wait_until(lambda: any(busy.fullmatch(role(p)) for p in sandbox.processes()))
        time.sleep(dice.random() * 0.3)
        kernel.process.kill()
        sandbox.assert_clean()
    after = contents(kernel.folder)
    assert {name: after[name] for name in after if not name.startswith(".haloscope")} == before


def test_a_killed_sweeper_is_replaced(sandbox, dice):
    with sandbox.kernel() as kernel:
        kernel.run("!true")
        (sweeper,) = kernel.process.children()
        sweeper.kill()
        assert still_alive([sweeper]) == []
        kernel.await_output(kernel.start("!echo begun; sleep 600; echo never"), "begun")
        kernel.process.kill()
        sandbox.assert_clean()


@pytest.mark.parametrize("victim", ["kernel", "lead", "node"])
def test_a_gdb_that_is_busy_does_not_outlive_its_job(sandbox, dice, victim):
    with sandbox.kernel() as kernel:
        kernel.build("faults/steps.c", options="-- -DSERIAL")
        kernel.start("%debug ./steps 1\n%gdb python import os; os.system('sleep 600')")
        assert wait_until(lambda: "sleep" in map(role, sandbox.processes()))
        kernel.process.kill() if victim == "kernel" else kill(kernel, dice, acting_as(victim))
        sandbox.assert_clean(*IDLE)


def test_a_killed_openmp_runtime_leaves_no_mark(sandbox):
    with sandbox.kernel() as kernel:
        program = "int pause(void);\nint main(void) {\n#pragma omp parallel\npause();\n}\n"
        (kernel.folder / "idle.c").write_text(program)
        kernel.run("!clang-19 -fopenmp idle.c -o idle")
        request = kernel.start("%run ./idle")
        assert wait_until(lambda: list((sandbox.root / "dev/shm").glob("__KMP_*")))
        kernel.interrupt()
        kernel.finish(request)
        kernel.run("%kill")
        sandbox.assert_clean(*IDLE)


@trials(["writefile", "patch", "export", "solution"], short=1, full=4)
def test_the_kernel_during_an_edit(sandbox, dice, victim, trial):
    with sandbox.kernel() as kernel:
        kernel.run("%lab start saxpy .")
        filling = "a line of the user's\n" * 2000
        cells, name = {
            "writefile": ([f"%%writefile mine\n{word}\n{filling}" for word in "AB"], "mine"),
            "patch": (["%%patch mine\n-A\n+B", "%%patch mine\n-B\n+A"], "mine"),
            "export": (["%export work.ipynb"], "work.ipynb"),
            "solution": (["%solution --apply", "%lab reset"], "saxpy.hip"),
        }[victim]
        kernel.run(f"%%writefile mine\nA\n{filling}")
        versions = [(kernel.run(code), (kernel.folder / name).read_bytes())[1] for code in cells]
        known = {*os.listdir(kernel.folder)}
        for code in cells * 100:
            kernel.start(code)
        # A write is brief, so the moment is moved on to the next draft that can be caught.
        time.sleep(dice.random() * 0.05)
        deadline = time.monotonic() + 2
        while {*os.listdir(kernel.folder)} <= known and time.monotonic() < deadline:
            pass
        kernel.process.kill()
        sandbox.assert_clean()
    left = (kernel.folder / name).read_bytes()
    assert json.loads(left)["cells"] if victim == "export" else left in versions
    with sandbox.kernel() as kernel:
        assert kernel.run("%lab").report["stage"] == 1


def rust_role(process):
    """The worker, its child the relay, or that one's child the runtime."""
    with contextlib.suppress(psutil.Error):
        line = [process, *process.parents()[:2]]
        ours = [role(member) == "haloscope-rust-cells" for member in line] + [False]
        return ["", "worker", "relay", "runtime"][ours.index(False)]


@trials(["worker", "relay", "runtime", "kernel"] if SOAK else ["worker"], short=1, full=2)
def test_a_process_of_the_rust_cells(sandbox, dice, victim, trial):
    with sandbox.kernel() as kernel:
        kernel.run("!mkdir inner\n%cd inner")
        kernel.run("1 + 1", timeout=600)
        kernel.run("%cd ..")
        request = kernel.start('std::process::Command::new("sleep").arg("600").status();')
        # While the cell runs, or while it is compiled.
        awaited = "cargo" if trial % 2 else "sleep"
        assert wait_until(lambda: awaited in map(role, sandbox.processes()))
        time.sleep(dice.random() * 0.1)
        if victim == "kernel":
            kernel.process.kill()
        else:
            kill(kernel, dice, lambda process: rust_role(process) == victim)
            cell = kernel.finish(request, PATIENCE)
            assert "SIGKILL" in said(cell)
            assert wait_until(lambda: "sleep" not in map(role, sandbox.processes()), patience=20)
            where = kernel.run('println!("{:?}", std::env::current_dir());', timeout=600)
            assert where.stdout.endswith('my work")\n')
    sandbox.assert_clean()


def test_ucx_keeps_its_segments_in_the_jobs_folder(kernel):
    printed = kernel.run("%run printenv UCX_POSIX_DIR HALOSCOPE_RANK_DIR").stdout
    segments, rank = (line.split()[-1] for line in printed.splitlines())
    assert rank == f"{segments}/0"


def test_open_mpi_makes_no_trial_segment_outside_the_jobs_folder(kernel):
    kernel.build("faults/steps.c", options="--mpi openmpi")
    said = kernel.run("%env OMPI_MCA_shmem_base_verbose=100\n%run -n 2 ./steps 1").stderr
    assert set(re.findall(r"querying component \(run-time\) \[(\w+)\]", said.lower())) == {"mmap"}
