"""The kernel's memory, descriptors and threads over many cycles of build, run and inspect."""

import pytest

from sandbox import SOAK
from waiting import wait_until

CYCLES = 1000 if SOAK else 20
# MPI takes several times as long to start, and adds nothing that the kernel does not also do alone.
MPI_EVERY = 10
DIAGNOSE_EVERY = 50 if SOAK else MPI_EVERY
# The history that Jupyter can ask for keeps each cell's text, and the start of its result.
BYTES_A_CYCLE = 1024
# The allocator takes memory from the system in steps.
SLACK = 1 << 20


@pytest.mark.timeout(3600)
def test_the_kernel_stays_flat(sandbox):
    with sandbox.kernel() as kernel:
        kernel.copy("faults/steps.c")
        source = (kernel.folder / "steps.c").read_text()
        process = kernel.process

        def cycle(number):
            ranks, flags = (1, "-- -DSERIAL") if number % MPI_EVERY else (2, "")
            (kernel.folder / "steps.c").write_text(source.replace("+ 1;", f"+ {number};"))
            looks = "%stacks\n%locals\n%view u --ranks 0\n" if ranks > 1 else ""
            cell = kernel.run(
                f"%build steps.c {flags}\n%debug -n {ranks} ./steps 2\n%break rest\n%continue\n"
                f"{looks}%print u[0]"
            )
            assert cell.report["values"]["0"] == str(number)
            if ranks > 1:
                assert "steps.c:20" in kernel.run("%why u[0]").text
                kernel.run("%delete\n%back --at steps.c:20 --hit 1\n%trace steps.c:20 i if i == 3")
            assert kernel.run("%delete\n%continue").report["state"] == "exited"
            if number % DIAGNOSE_EVERY == 0:
                assert kernel.run("%diagnose -n 2 ./steps 2").codes == []

        def counts():
            return process.num_fds(), process.num_threads(), len(process.children())

        def at_rest():
            kernel.run("%kill")
            sandbox.assert_clean("kernel", "sweep")
            # A job's last thread ends a moment after its last process.
            wait_until(lambda: counts() <= idle, patience=10)
            return counts(), process.memory_info().rss - process.memory_info().shared

        kernel.run("!true")
        idle = counts()
        warm = max(CYCLES // 10, MPI_EVERY + 1)
        for number in range(warm):
            cycle(number)
        first, memory = at_rest()
        print(f"after {warm} cycles: descriptors, threads, children {first}; {memory >> 10} KiB")
        for number in range(warm, CYCLES):
            cycle(number)
        last, final = at_rest()
        print(f"after {CYCLES} cycles: descriptors, threads, children {last}; {final >> 10} KiB")
        assert first == last == idle
        assert final - memory < SLACK + BYTES_A_CYCLE * (CYCLES - warm)
