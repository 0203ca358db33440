"""A launch in a held allocation against bare srun, and what a thousand agents cost the kernel."""

import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from bench import Comparison, medians, seconds
from harness import Kernel
from testbed import Cluster, Unavailable, stand_ins

ROUNDS = 9
FEW, MANY = 10, 1000


def launches() -> Iterator[Comparison]:
    with Cluster() as cluster, cluster.kernel() as kernel:
        job = kernel.run("%alloc --nodes 2 --ranks-per-node 2").report["job"]
        for mpi, pmi in [("openmpi", "pmix"), ("mpich", "pmi2")]:
            kernel.build("launch/ring.c", options=f"--mpi {mpi}")
            kernel.run("%run -n 4 ./ring")
            srun = f"srun --jobid={job} --overlap --mpi={pmi} -N2 -n4 ./ring >/dev/null"

            def bare(srun: str = srun) -> float:
                # Timed inside, so that entering the testbed does not count against srun.
                timed = f"cd {shlex.quote(str(kernel.folder))}; TIMEFORMAT=%R; time {srun}"
                return float(cluster.run("bash", "-c", f"exec 2>&1; {timed}", user="alice"))

            def ours() -> float:
                return seconds(lambda: kernel.run("%run -n 4 ./ring"))

            our, peer = medians(ROUNDS, ours, bare)
            yield Comparison(f"4 ranks on 2 held nodes, {mpi}", "s", our, "srun", peer, 1.3)


def cost_of(nodes: int, folder: Path) -> tuple[float, float, float]:
    """Seconds, the kernel's CPU seconds and its peak megabytes, for a job of one rank to a node.

    The agents, their TLS connections and the ranks are real. The nodes are not: a stand-in launcher
    starts everything on this machine.
    """
    folder.mkdir()
    (folder / "haloscope.toml").write_text("launcher = 'pals'\nsilence = '5m'")
    with Kernel(folder, stand_ins(folder / "pbs", "mpiexec")) as kernel:
        kernel.run(f"%alloc --nodes {nodes} --ranks-per-node 1\n%run echo warm", timeout=900)
        before = sum(kernel.process.cpu_times()[:2])

        def launch() -> None:
            report = kernel.run(f"%run -n {nodes} printenv PALS_NODEID", timeout=900).report
            assert list(report["exit_codes"].values()) == [0] * nodes

        wall = seconds(launch)
        cpu = sum(kernel.process.cpu_times()[:2]) - before
        status = Path(f"/proc/{kernel.process.pid}/status").read_text()
        kernel.run("%release")
    return wall, max(cpu, 0.01), int(status.split("VmHWM:")[1].split()[0]) / 1e3


def measure(folder: Path) -> Iterator[Comparison]:
    try:
        yield from launches()
    except Unavailable as reason:
        print(f"SKIPPED the launch against srun: {reason}", file=sys.stderr)
    few, many = cost_of(FEW, folder / "few"), cost_of(MANY, folder / "many")
    rows = [("the whole job", "s"), ("the kernel's CPU time", "s"), ("its peak memory", "MB")]
    for (what, unit), our, peer in zip(rows, many, few, strict=True):
        yield Comparison(f"{MANY} simulated nodes: {what}", unit, our, f"{FEW} nodes", peer, None)
