"""Every magic that can take long is interrupted.

Most are made to wait at a named pipe, `gate`, which a source includes or the program reads.
"""

import contextlib
import os
import random
import re
import time

import pytest

from harness import Kernel, haloscope, role
from sandbox import SOAK
from testbed import stand_ins
from waiting import PATIENCE, wait_until

SERIAL = "%build steps.c -- -DSERIAL"
MPI = "%build steps.c"
AT_GATE = f"{SERIAL}\n%debug ./steps 9\n%break GATE\n%continue\n%delete"
HELD = f"{SERIAL}\n%debug ./steps 9\n%grid --cells n --origin left --later"
# What comes before, and the cell to interrupt.
LONG = {
    "shell": ("", "!cat gate | cat"),
    "bash": ("", "%%bash\ntrap '' TERM INT\ncat gate"),
    "fails": ("", "%%fails\n!cat gate"),
    "module": ("%env MODULESHOME=.", "%module load anything"),
    "build": ("", "%build waits.c"),
    "build fortran": ("", "%build waits.f90"),
    "build hip": ("", "%build waits.hip"),
    "build make": ("", "%build make"),
    "build cmake": ("", "%build cmake"),
    "run": (MPI, "%run -n 2 ./steps 9"),
    "debug": (f"{MPI}\n!chmod +x late", "%debug ./late"),
    "restart": (f"{SERIAL}\n%run ./steps 9", "%restart"),
    "back": (f"{MPI}\n%run -n 2 ./steps 9", "%back --step"),
    "continue": (f"{MPI}\n%debug -n 2 ./steps 9", "%continue"),
    "watch": (f"{HELD}\n%watch wide[7]", "%continue"),
    "trace": (f"{HELD}\n%trace STEP step", "%continue"),
    "next": (AT_GATE, "%next"),
    "step": (f"{AT_GATE}\n%step", "%step"),
    "finish": (AT_GATE, "%finish"),
    "print": (HELD, "%print pass_gate()"),
    "gdb": (HELD, "%gdb call pass_gate()"),
    "gdb shell": (HELD, "%gdb shell cat gate"),
    "view": (HELD, "%view u --at STEP --continue"),
    "view save": (AT_GATE, "%view wide --shape 4096,4096 --save wide.csv"),
    "halo": (
        f"{HELD}\n%grid --cells n-2 --origin 0 --ghost 1 --periodic x --later",
        "%halo u --at STEP --continue",
    ),
    "invariant": (HELD, "%invariant finite u --at STEP --continue"),
    "diverge": (f"{HELD}\n%kill", "%diverge --at STEP --arrays u ./steps 9"),
    "diagnose": (MPI, "%diagnose -n 2 ./steps 9"),
    "pull": (AT_GATE, "%pull u"),
    "mpi": ("", '%%mpi\ninclude!("gate");'),
    "loops": (SERIAL, "%loops ./steps 9"),
    "scope": (SERIAL, "%scope steps.c:advance ./steps 9"),
    "scope insert": (SERIAL, "%scope steps.c:advance --insert ./steps 9"),
    "check": ("%lab start saxpy .\n!echo '#include \"gate\"' >> saxpy.hip", "%check"),
}
# These are under way long before they come to the gate, if they ever do. gfortran waits
# there, but fails as soon as the gate opens.
SIGNS = {"pull": "haloscope-rust-cells", "mpi": "cargo", "build fortran": "f951"}
# Each asks one bounded question, or writes a few files.
BRIEF = (
    "replay cd pwd env writefile patch list kill devices break delete pause stacks frame locals "
    "threads queues grid why lab hint solution export explain help release accept"
)
# These have tests of their own: %alloc in test_cluster.py, and the rest below.
ELSEWHERE = ["alloc", "jobs", "focus"]
FILES = {
    "late": "#!/bin/sh\nread word < gate; exec ./steps 9",
    "init/bash": "module() { cat gate; }",
    "waits.c": '#include "gate"',
    "waits.hip": '#include "gate"',
    "waits.f90": "include 'gate'\nend",
    "make/Makefile": "half:\n\techo half > $@; cat ../gate",
    "cmake/CMakeLists.txt": "execute_process(COMMAND cat ${CMAKE_SOURCE_DIR}/../gate)",
}


def test_no_magic_is_forgotten():
    magics = re.findall(r"^### `%+(\w+)", haloscope("reference").stdout, re.MULTILINE)
    assert {*magics, "shell"} == {name.split()[0] for name in [*LONG, *BRIEF.split(), *ELSEWHERE]}


@pytest.mark.parametrize("moment", ["at the gate", "on the way"] if SOAK else ["at the gate"])
@pytest.mark.parametrize("name", LONG)
def test_an_interrupt_ends_the_cell_and_the_next_works(sandbox, name, moment):
    with sandbox.kernel() as kernel, contextlib.ExitStack() as held:
        kernel.copy("faults/steps.c")
        source = (kernel.folder / "steps.c").read_text()
        for file, text in FILES.items():
            (kernel.folder / file).parent.mkdir(exist_ok=True)
            (kernel.folder / file).write_text(text + "\n")
        gate, step = (kernel.line("steps.c", f"// {mark}") for mark in ["at the gate", "each step"])
        earlier, code = (
            text.replace("GATE", f"steps.c:{gate}").replace("STEP", f"steps.c:{step}")
            for text in LONG[name]
        )
        kernel.run(earlier)
        os.mkfifo(kernel.folder / "gate")
        known = {*os.listdir(kernel.folder)}

        def is_under_way():
            if name in SIGNS:
                return SIGNS[name] in map(role, sandbox.processes())
            if name == "view save":
                return {*os.listdir(kernel.folder)} != known
            # This succeeds once someone is reading.
            with contextlib.suppress(OSError):
                end = os.open(kernel.folder / "gate", os.O_WRONLY | os.O_NONBLOCK)
                return held.callback(os.close, end)

        request = kernel.start(f"{code}\n!touch later" if "%%" not in code else code)
        kernel.follow(request, lambda message: message["msg_type"] == "execute_input", PATIENCE)
        if moment == "on the way":
            wait_until(is_under_way, patience=random.Random(SOAK + name).uniform(0.02, 0.3))
        else:
            assert wait_until(is_under_way), kernel.finish(request, 1).reply
        started = time.monotonic()
        kernel.interrupt()
        cell = kernel.finish(request, PATIENCE)
        print(f"{name} took {time.monotonic() - started:.2f} s to end")
        assert cell.reply.get("ename") == "Interrupted", cell.reply

        if earlier.count("%debug") and name != "diverge":
            assert kernel.run("%stacks", PATIENCE).report["groups"]
            print(f"{name} took {time.monotonic() - started:.2f} s to answer")
        assert kernel.run("%run echo fine", PATIENCE).stdout == "[0] fine\n"
        if name != "pull":
            sandbox.assert_clean("kernel", "sweep")
        assert (kernel.folder / "steps.c").read_text() == source
        assert {*os.listdir(kernel.folder)} - known <= {".haloscope"}
        assert not (kernel.folder / "make" / "half").exists()


def test_the_way_to_a_block_that_never_comes(kernel):
    kernel.run(
        "%%writefile stuck.hip\n#include <hip/hip_runtime.h>\n"
        "__global__ void stuck(volatile int forever) {\n"
        "  while (forever && blockIdx.x == 1) {}\n}\n"
        "int main() { stuck<<<3, 1>>>(1); return hipDeviceSynchronize(); }"
    )
    kernel.run("%build stuck.hip\n%debug ./stuck\n%break stuck.hip:3\n%continue\n%delete")
    request = kernel.start("%focus --block 2")
    kernel.follow(request, lambda message: "running on" in str(message["content"]), PATIENCE)
    kernel.interrupt()
    assert kernel.finish(request, PATIENCE).report["state"] == "stopped"
    assert kernel.run("%stacks", PATIENCE).report["groups"]


def test_a_scheduler_that_does_not_answer(tmp_path):
    with Kernel(tmp_path, stand_ins(tmp_path / "pbs")) as kernel:
        kernel.run("%alloc")
        script = tmp_path / "pbs" / "qstat"
        answering = script.read_text()
        script.write_text("#!/bin/sh\nsleep 600\n")
        try:
            request = kernel.start("%jobs\n%pwd")
            assert wait_until(lambda: "sleep" in map(role, kernel.family()))
            kernel.interrupt()
            assert kernel.finish(request, PATIENCE).reply["ename"] == "Interrupted"
            assert "sleep" not in map(role, kernel.family())
        finally:
            script.write_text(answering)
            kernel.run("%release --all")
