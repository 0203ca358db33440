"""Notebooks on a real two-node Slurm, as ordinary users."""

import os
import subprocess
import sys

import numpy
import pytest

from harness import HALOSCOPE, MPIS, program
from testbed import TESTBED, Cluster
from waiting import eventually

WHERE = program("cluster/where.sh")
TWO_NODES = "%alloc --nodes 2 --ranks-per-node 2"
both_mpis = pytest.mark.parametrize("mpi", MPIS)


@pytest.fixture(scope="module")
def slurm():
    with Cluster.or_skip() as cluster:
        yield cluster


@pytest.fixture
def cluster(slurm):
    yield slurm
    slurm.run("scancel", "--partition=debug")
    eventually(lambda: not slurm.run("squeue", "-h"))


@pytest.fixture
def alice(cluster):
    with cluster.kernel() as kernel:
        yield kernel


def hosts(kernel, ranks=4, options=""):
    """The set of machines that a launch runs on."""
    output = kernel.run(f"%run -n {ranks} {options} {WHERE}").stdout
    return {line.split()[2] for line in output.splitlines()}


def test_the_testbed_shares_the_callers_files_and_leaves_nothing(slurm, tmp_path):
    (tmp_path / "note").write_text("seen\n")
    script = "srun -N2 cat note; srun -N1 sleep 987 >/dev/null 2>&1 & exit 5"
    done = subprocess.run([TESTBED / "run", "sh", "-c", script], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout) == (5, b"seen\nseen\n")
    assert subprocess.run(["pgrep", "-f", "sleep 987"]).returncode == 1
    assert not os.path.exists("/etc/slurm/slurm.conf")


def test_one_job_serves_every_launch(cluster, alice):
    assert "%alloc --nodes 1 --ranks-per-node 4" in alice.error(f"%run -n 4 {WHERE}")
    granted = alice.run(f"{TWO_NODES} --time 20m").report
    assert (granted["hosts"], granted["reused"]) == ("n[1-2]", False)
    assert "on n1 as alice" in alice.run(f"%run -n 4 {WHERE}").stdout
    assert (hosts(alice), hosts(alice, 3)) == ({"n1", "n2"}, {"n1", "n2"})
    assert hosts(alice, 1) < {"n1", "n2"}
    assert hosts(alice, 1, "--local") == {"login"}
    assert "do not fit" in alice.error(f"%run -n 5 {WHERE}")
    assert alice.run(TWO_NODES).report["reused"]
    assert "%release first" in alice.error("%alloc --nodes 1")

    (job,) = alice.run("%jobs").report["jobs"]
    assert [job["job"]] == cluster.jobs() == [granted["job"]]
    assert 900 < job["seconds_left"] <= 1200
    assert alice.run("%release").report["released"] == [job["job"]]
    assert cluster.jobs() == []
    assert "no nodes are held" in alice.error(f"%run {WHERE}")
    alice.run("%alloc --local")
    assert hosts(alice, 2) == {"login"}


@both_mpis
@pytest.mark.parametrize("launcher", ["srun", "mpirun"])
def test_bugs_are_found_across_nodes(cluster, mpi, launcher):
    with cluster.kernel(profile=f"launcher = '{launcher}'") as kernel:
        kernel.build("cluster/strips.c", options=f"--mpi {mpi}")
        kernel.run(TWO_NODES)
        assert hosts(kernel, options=f"--mpi {mpi}") == {"n1", "n2"}
        sound = kernel.run("%run -n 4 ./strips")
        assert (sound.codes, "world of 4" in sound.stdout) == ([], True)

        stuck = kernel.run("%run -n 4 ./strips deadlock").finding("mpi.deadlock")
        assert (stuck["ranks"], stuck["line"]) == ([0, 1, 2, 3], kernel.line("strips.c", "waits"))
        crash = kernel.run("%run -n 4 ./strips crash").finding("crash.signal")
        assert (crash["ranks"], crash["line"]) == ([3], kernel.line("strips.c", "crashes"))
        assert kernel.run("%run -n 4 ./strips quit").report["exit_codes"]["3"] == 3
        kernel.run("%kill")
        eventually(lambda: not cluster.processes("strips") + cluster.processes("remote-node"))
        for node in ["n1", "n2"]:
            assert "haloscope-" not in cluster.node("run", node, "ls", "/dev/shm")


@both_mpis
def test_the_debugger_and_arrays_work_across_nodes(alice, mpi):
    alice.build("cluster/strips.c", options=f"--mpi {mpi}")
    alice.run(f"{TWO_NODES}\n%debug -n 4 ./strips halo")
    alice.run(f"%break strips.c:{alice.line('strips.c', 'exchanged')}\n%continue")
    assert alice.run("%print bottom").report["values"] == {"0": "0", "1": "3", "2": "6", "3": "9"}
    assert [group["ranks"] for group in alice.run("%stacks").report["groups"]] == [[0, 1, 2, 3]]

    alice.run("%grid --cells 4,3 --origin 0,bottom --ghost 1\n%view field --save field.npy")
    assert numpy.load(alice.folder / "field.npy")[:, 0].tolist() == list(range(1, 13))
    # Rank 1, on n1, sends the wrong row to rank 2, on n2.
    wrong = alice.run("%halo field").finding("halo.mismatch")
    assert (wrong["ranks"], wrong["side"], wrong["cells"]) == ([2], "y-", 4)
    steps = alice.run("%why field[0][1] --ranks 2").report["steps"]
    assert [(it["what"], it["rank"]) for it in steps[:2]] == [("received", 2), ("sent", 1)]
    assert (steps[-1]["what"], steps[-1]["rank"]) == ("computed", 1)
    assert alice.run("%invariant sum(field) == 312").codes == []
    assert alice.run("%invariant max(field) < 12").codes == ["invariant.broken"]


@both_mpis
def test_a_wrong_ghost_leads_back_to_the_gpu_thread_that_packed_it(alice, mpi):
    alice.build("cluster/columns.hip", options=f"--mpi {mpi}")
    packs, advances, exchanged = (
        alice.line("columns.hip", f"// {it}") for it in ["packs", "advances", "exchanged"]
    )
    alice.run(f"{TWO_NODES}\n%debug -n 4 ./columns\n%break columns.hip:{exchanged} --hit 3")
    # Rank 2 is on n2, and rank 1 on n1.
    cell = alice.run(f"%continue\n%why ghosts[5] --ranks 2 --go --at columns.hip:{packs}")
    stop = cell.report["stops"][0]
    assert (stop["ranks"], stop["line"], stop["gpu"]["thread"]) == ([1], packs, 5)
    assert alice.run("%print column").report["values"] == {"1": "6"}
    stop = alice.run("%why u[row * n + column] --go").report["stops"][0]
    assert (stop["line"], stop["gpu"]["block"], stop["gpu"]["thread"]) == (advances, 5, 6)
    assert alice.run("%print u[cell]").report["values"] == {"1": "292"}


@both_mpis
def test_the_hydro_lab_runs_across_nodes(alice, mpi):
    alice.run(f"%env HALOSCOPE_MPI={mpi}\n{TWO_NODES}\n%lab start hydro\n%build .", timeout=400)
    assert alice.run("%run -n 4 ./hydro").report["state"] == "deadlocked"
    for stage in range(1, 4):
        check = alice.run("%solution --apply\n%check", timeout=400).report
        assert check["passed"], f"stage {stage}"
    alice.run("%solution --apply\n%build . --release\n%run -n 4 ./hydro", timeout=400)
    assert {device["host"] for device in alice.run("%devices").report["devices"]} == {"n1", "n2"}
    steps = (alice.folder / "hydro" / "hydro.out").read_text().split("step:")
    number, volume, mass, *_, total = map(float, steps[-1].splitlines()[0].split())
    assert (number, volume, mass) == (535, pytest.approx(20), pytest.approx(12))
    assert total == pytest.approx(26.97, abs=0.01)


def test_ranks_that_share_a_gpu_are_told_and_can_be_bound(alice):
    alice.build("cluster/device.hip")
    alice.run(TWO_NODES)
    shared = alice.run("%run -n 4 ./device").finding("gpu.shared-device")
    assert (shared["ranks"], shared["severity"]) == ([0, 1, 2, 3], "warning")
    assert alice.run("%run -n 2 ./device").codes == []
    assert alice.run("%run -n 4 --gpu-bind ./device").codes == []
    used = [(row["host"], row["device"]) for row in alice.run("%devices").report["devices"]]
    assert used == [("n1", 0), ("n1", 1), ("n2", 0), ("n2", 1)]


def test_a_waiting_job_shows_its_place_and_an_interrupt_cancels_it(cluster, alice):
    for _ in range(2):
        cluster.run("sbatch", "-N2", "--exclusive", "-o/dev/null", "--wrap=sleep 600")
    request = alice.start(TWO_NODES)
    shown = "number 2 in the queue debug, reason: Priority"
    alice.follow(request, lambda message: shown in str(message["content"]), timeout=60)
    alice.interrupt()
    assert alice.finish(request).reply["ename"] == "Interrupted"
    assert cluster.jobs("%u") == ["root", "root"]


def test_a_restarted_kernel_finds_its_allocation(cluster, alice):
    job = alice.run(TWO_NODES).report["job"]
    alice.await_output(alice.start(f"%run -n 4 {WHERE} 600"), "on n2")
    alice.manager.restart_kernel(now=True)
    alice.client.wait_for_ready(timeout=60)
    eventually(lambda: not cluster.processes("600"))
    assert hosts(alice) == {"n1", "n2"}
    assert cluster.jobs() == [job]


def test_an_unused_allocation_gives_itself_back(cluster, alice):
    alice.run(f"{TWO_NODES} --idle 5s --time 4m")
    busy = alice.run(f"%run -n 2 {WHERE} 8")
    assert busy.report["exit_codes"] == {"0": 0, "1": 0}
    assert "has only" in busy.stderr
    eventually(lambda: not cluster.jobs())
    assert "gave itself back after 5s without use" in alice.error(f"%run {WHERE}")


def test_a_class_shares_a_reservation(cluster):
    reserve = "reservation Reservation=course Nodes=n2 Users=alice,bob Start=now Duration=10"
    cluster.run("scontrol", "create", *reserve.split())
    profile = "reservation = 'course'\ndefault = 'allocate'"
    with cluster.kernel("alice", profile) as alice, cluster.kernel("bob", profile) as bob:
        assert hosts(alice) == hosts(bob) == {"n2"}
        assert sorted(cluster.jobs("%u %v")) == ["alice course", "bob course"]
        alice.run("%release"), bob.run("%release")
    eventually(lambda: not cluster.run("squeue", "-h"))
    cluster.run("scontrol", "delete", "reservation=course")


def test_the_job_that_the_kernel_runs_in_is_adopted_and_never_cancelled(cluster):
    with cluster.kernel(through=["salloc", "-N2", "--ntasks-per-node=2"]) as kernel:
        (job,) = cluster.jobs()
        assert kernel.run("%alloc --adopt").report["job"] == job
        kernel.build("cluster/strips.c")
        assert "world of 4" in kernel.run("%run -n 4 ./strips").stdout
        assert hosts(kernel) == {"n1", "n2"}
        kernel.run("%release")
        assert cluster.jobs() == [job]


def test_check_in_a_batch_job_uses_its_nodes(cluster):
    words = ["salloc", "-N2", HALOSCOPE, "check", "-n", "2", WHERE]
    assert "on n2 as alice" in cluster.run(*words, user="alice")


def test_the_agent_can_dial_the_kernel(cluster):
    with cluster.kernel(profile="connect = 'reverse'\nports = [4700, 4709]") as kernel:
        kernel.run(TWO_NODES)
        assert "haloscope" not in cluster.node("run", "n1", "ss", "-ltnp")
        assert "login:4700" in cluster.run("sh", "-c", f"ls {cluster.folder}/alice/.l*/*/*/*/call*")
        assert hosts(kernel) == hosts(kernel) == {"n1", "n2"}


def test_the_kernel_can_tunnel_by_ssh(cluster):
    keys, home = cluster.own("alice", "keys"), "/var/lib/slurm/home/alice"
    cluster.run("ssh-keygen", "-qN", "", "-ted25519", "-f", keys / "id", user="alice")
    cluster.run("install", "-Dm600", keys / "id.pub", f"{home}/.ssh/authorized_keys", user="alice")
    cluster.run("dropbearkey", "-t", "ed25519", "-f", keys / "host")
    server = f"dropbear -r {keys}/host -P {keys}/pid </dev/null >/dev/null 2>&1"
    cluster.node("run", "n1", "sh", "-c", server)
    options = f"'-i', '{keys}/id', '-oStrictHostKeyChecking=accept-new'"
    # On the loopback interface, the agent cannot be reached from the login node in any other way.
    profile = f"interface = 'lo'\nconnect = 'ssh'\nssh = [{options}, 'n1']"
    with cluster.kernel(profile=profile) as kernel:
        kernel.run("%alloc --nodes 1")
        assert hosts(kernel) == {"n1"}


WITHOUT_A_KEY = """
import socket, ssl, sys
context = ssl._create_unverified_context()
with context.wrap_socket(socket.create_connection(("n1", int(sys.argv[1])))) as tls:
    try:
        print("read", tls.recv(16))
    except (ssl.SSLError, ConnectionError):
        print("read b''")
    print(tls.version())
"""


def test_another_user_can_neither_read_nor_drive_a_job(cluster, alice):
    alice.run(f"%env MY_TOKEN=hunter2\n{TWO_NODES}")
    request = alice.start(f"%run -n 2 {WHERE} 600")
    alice.await_output(request, "on n2")
    (holder,) = cluster.processes("hold")
    folder = holder.cmdline()[2]
    assert "hunter2" not in str(holder.environ())
    assert "Permission denied" in cluster.run("cat", f"{folder}/key", user="bob", check=False)
    listing = ["runuser", "-u", "bob", "--", "sh", "-c", "ls /dev/shm/haloscope-*/ 2>&1 || true"]
    assert "Permission denied" in cluster.node("run", "n2", *listing)

    # An admitted peer would get heartbeats.
    port = cluster.run("cat", f"{folder}/address").split(":")[1]
    assert cluster.run(sys.executable, "-c", WITHOUT_A_KEY, port, user="bob").startswith("read b''")
    assert len(cluster.processes("lead")) == 1 and len(cluster.processes("600")) == 2


def test_names_stay_text_in_the_job_script(cluster, alice):
    odd = 'a b "$(touch $HOME/ran)" #c'
    alice.run(f"%env XDG_STATE_HOME='{alice.folder}/it''s 100% $(touch ran)'")
    alice.run(f"%alloc --account '{odd}'")
    assert cluster.jobs("%a") == [odd.lower()]
    assert hosts(alice) < {"n1", "n2"}
    assert list(cluster.folder.rglob("ran")) == []
