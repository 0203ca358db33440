"""PBS and PALS, against stand-in commands: PBS's copy OpenPBS, and PALS's follows its manual."""

import json
import subprocess
import time

import pytest

from harness import MPIS, Kernel, program
from testbed import stand_ins
from waiting import eventually

WHERE = program("cluster/where.sh")


@pytest.fixture
def server(tmp_path):
    return tmp_path / "stand-ins"


@pytest.fixture
def kernel(tmp_path, server, request):
    with Kernel(tmp_path, stand_ins(server, *getattr(request, "param", []))) as kernel:
        yield kernel
        kernel.run("%release --all")


def calls(server, command):
    return [
        line for line in (server / "calls").read_text().splitlines() if line.startswith(command)
    ]


def qdel(server, job):
    subprocess.run([server / "qdel", job], env={"STAND_IN": str(server)}, check=True)


@pytest.mark.parametrize("mpi", MPIS)
def test_launches_go_through_one_job(kernel, server, mpi):
    kernel.build("cluster/strips.c", options=f"--mpi {mpi}")
    assert "PBS cluster" in kernel.error("%run -n 4 ./strips")
    assert kernel.run("%alloc --time 10m").report["job"] == "0.server"
    assert "world of 4" in kernel.run("%run -n 4 ./strips").stdout
    assert kernel.run("%run -n 4 ./strips deadlock").report["state"] == "deadlocked"
    assert kernel.run("%run printenv PBS_JOBID").stdout == "[0] 0.server\n"
    assert 300 < kernel.run("%jobs").report["jobs"][0]["seconds_left"] <= 600
    kernel.run("%release")
    assert (len(calls(server, "qsub")), calls(server, "qdel")) == (1, ["qdel 0.server"])


@pytest.mark.parametrize("kernel", [["mpiexec", "ws_find", "ws_allocate"]], indirect=True)
def test_a_site_like_hunter(kernel, server):
    # Hunter's own profile, less its modules and compilers.
    kernel.run("%%writefile haloscope.toml\nmodules = []\ngpu = 'virtual'")
    for _ in range(2):
        kernel.run("%release\n%alloc --site hunter --nodes 2")
    assert len(calls(server, "ws_allocate haloscope 30")) == 1
    assert kernel.run("!echo $WORKSPACE").stdout == f"{server}/ws-haloscope\n"
    assert "`CC` (HALOSCOPE_MPICXX) is not on PATH" in kernel.error(f"%run -n 8 {WHERE}")

    kernel.run("%env HALOSCOPE_MPICC=mpicc.mpich HALOSCOPE_MPICXX= HALOSCOPE_MPIFC=")
    cell = kernel.run("%run -n 8 --gpu-bind printenv PALS_NODEID HSA_XNACK")
    assert (len(cell.report["exit_codes"]), cell.codes) == (8, [])
    assert set(cell.report["exit_codes"].values()) == {0}
    assert "--gpu-bind list:0:1:2:3" in calls(server, "mpiexec -n 8 --ppn 4")[0]
    kernel.build("launch/ring.c")
    assert "libmpich" in kernel.run("!ldd ring").stdout


def test_a_dry_run_shows_the_script_and_does_nothing(kernel, server):
    cell = kernel.run("%alloc --dry-run --site hunter --nodes 2 --time 01:30:00")
    assert "#PBS -l select=2:node_type=mi300a:mpiprocs=4\n" in cell.report["script"]
    assert "walltime=01:30:00" in cell.text and "Unconfirmed" in cell.text
    script = kernel.run("%alloc --dry-run --site perlmutter --account m1").report["script"]
    assert "#SBATCH --account=m1\n" in script and "#SBATCH --gpus-per-node=4\n" in script
    assert "give a unit" in kernel.error("%alloc --time 30")
    assert "there is no site huntr" in kernel.error("%alloc --site huntr")
    assert not (server / "calls").exists() and not (server / "haloscope").exists()


def test_a_waiting_job_is_polled_gently_and_an_interrupt_cancels_it(kernel, server):
    (server / "waiting").write_text("Not Running: Insufficient amount of resource: ncpus")
    request = kernel.start("%alloc")
    shown = "number 1 in the queue workq, reason: Not Running: Insufficient"
    kernel.follow(request, lambda message: shown in str(message["content"]), timeout=60)
    time.sleep(8)
    kernel.interrupt()
    assert kernel.finish(request).reply["ename"] == "Interrupted"
    assert len(calls(server, "qstat")) <= 5 and calls(server, "qdel") == ["qdel 0.server"]


def test_jobs_that_are_refused_or_can_never_start(kernel, server):
    assert "PBS refused the job: qsub: Unknown queue" in kernel.error("%alloc --queue absent")
    (server / "waiting").write_text("Can Never Run: Insufficient amount of resource: ncpus")
    assert "can never start" in kernel.error("%alloc")
    assert calls(server, "qdel") == ["qdel 0.server"]
    (server / "waiting").unlink()
    kernel.run("%alloc\n%run true")


def test_broken_json_is_read_as_text_or_named(kernel, server):
    (server / "bad-json").touch()
    assert kernel.run("%alloc --nodes 2").report["hosts"] == "node0,node1"
    (server / "bad-text").touch()
    assert "cannot be read, as JSON or as text" in kernel.error("%jobs")
    (server / "bad-text").unlink()
    assert kernel.run("%jobs").report["jobs"][0]["state"] == "running"


@pytest.mark.parametrize("history", ["history", "no-history"])
def test_the_time_limit(kernel, server, history):
    (server / history).touch()
    assert "reached its time limit" in kernel.error(f"%alloc --time 8s\n%run {WHERE} 600")
    kernel.run("%alloc\n%run true")


@pytest.mark.parametrize("history", ["history", "no-history"])
def test_a_cancel_from_outside(kernel, server, history):
    (server / history).touch()
    request = kernel.start(f"%alloc\n%run -n 2 {WHERE} 600")
    kernel.await_output(request, " as ")
    qdel(server, "0.server")
    assert "job 0.server, was cancelled" in kernel.finish(request).reply["evalue"]
    assert kernel.run("%alloc").report["job"] == "1.server"
    kernel.run("%run true\n%release")

    (server / "waiting").write_text("Not Running: Not enough free nodes available")
    request = kernel.start("%alloc")
    kernel.follow(request, lambda message: "free nodes" in str(message["content"]), timeout=60)
    qdel(server, "2.server")
    said = kernel.finish(request).reply["evalue"]
    assert "was cancelled" in said and "while it waited" in said


def test_the_time_left_runs_down_between_the_samples_of_pbs(kernel):
    kernel.run("%env TZ=EAST-9\n%alloc --time 10m")
    time.sleep(3)
    assert 540 < kernel.run("%jobs").report["jobs"][0]["seconds_left"] <= 597


def test_a_server_that_has_stopped(kernel, server):
    kernel.run("%alloc")
    (server / "down").touch()
    assert "PBS does not answer" in kernel.error("%jobs")
    assert kernel.run("%run true").report["exit_codes"] == {"0": 0}
    assert "could not be cancelled" in kernel.error("%release")
    assert "PBS does not answer" in kernel.error("%alloc")
    (server / "down").unlink()
    eventually(lambda: json.loads((server / "0.server").read_text())["job_state"] == "F")
    kernel.run("%alloc\n%run true")


def test_a_restarted_kernel_finds_its_allocation(kernel, server):
    kernel.run("%alloc")
    kernel.manager.restart_kernel(now=True)
    kernel.client.wait_for_ready(timeout=60)
    assert kernel.run("%run printenv PBS_JOBID").stdout == "[0] 0.server\n"
    assert len(calls(server, "qsub")) == 1

    # PBS goes on showing it as running.
    qdel(server, "0.server")
    kernel.manager.restart_kernel(now=True)
    kernel.client.wait_for_ready(timeout=60)
    assert kernel.run("%alloc").report["job"] == "1.server"


def test_the_job_that_the_kernel_runs_in_is_adopted_and_never_cancelled(tmp_path, server):
    variables = stand_ins(server)
    (tmp_path / "job.sh").write_text("sleep 120")
    options = ["-N", "own", "-o", "log", "-l", "select=1:mpiprocs=3", "-l", "walltime=00:02:00"]
    submit = [server / "qsub", *options, tmp_path / "job.sh"]
    subprocess.run(submit, env=variables, cwd=tmp_path, check=True)
    eventually(lambda: "session_id" in (server / "0.server").read_text())
    inside = {"PBS_JOBID": "0.server", "PBS_NODEFILE": str(server / "nodes-0.server")}
    with Kernel(tmp_path, variables | inside) as kernel:
        assert kernel.run("%run -n 3 printenv PBS_JOBID").stdout == "[0-2] 0.server\n"
        assert "1 node for 3 ranks each" in kernel.error("%run -n 4 true")
        assert "which runs on" in kernel.run("%release").text
    assert (len(calls(server, "qsub")), calls(server, "qdel")) == (1, [])
    qdel(server, "0.server")


def test_a_profile_can_make_the_kernels_machine_the_default(kernel, server):
    kernel.run("%%writefile haloscope.toml\ndefault = 'local'")
    assert kernel.run("%run -n 2 true").report["exit_codes"] == {"0": 0, "1": 0}
    assert not (server / "calls").exists()


def test_on_a_laptop_the_same_notebook_runs(tmp_path):
    with Kernel(tmp_path, {"XDG_STATE_HOME": str(tmp_path)}) as laptop:
        assert laptop.run("%alloc --nodes 2").report["state"] == "local"
        assert laptop.run("%run -n 2 true\n%release\n%jobs").report["jobs"] == []
