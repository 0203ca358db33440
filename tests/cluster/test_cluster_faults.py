"""Each fault of a real Slurm ends the cell with its cause, and a new %alloc works."""

import time

import pytest

from harness import program
from testbed import Cluster
from waiting import eventually

WHERE = program("cluster/where.sh")
TWO_NODES = "%alloc --nodes 2 --ranks-per-node 1"
# Far below the programs' ten minutes, and far above what a busy machine needs.
PROMPTLY = 90


@pytest.fixture
def cluster():
    with Cluster.or_skip() as cluster:
        yield cluster


@pytest.fixture
def kernel(cluster):
    with cluster.kernel(profile="silence = '8s'") as kernel:
        yield kernel


def failure_of_a_running_job(kernel, fault):
    job = kernel.run(TWO_NODES).report["job"]
    request = kernel.start(f"%run -n 2 {WHERE} 600")
    kernel.await_output(request, "on n2")
    fault(job)
    cell = kernel.finish(request, timeout=PROMPTLY)
    assert cell.reply["status"] == "error", cell.text
    return cell.reply["evalue"]


def assert_recovers(cluster, kernel, alloc=TWO_NODES):
    job = kernel.run(alloc).report["job"]
    assert kernel.run(f"%run {WHERE}").report["exit_codes"] == {"0": 0}
    assert cluster.jobs() == [job]
    eventually(lambda: not cluster.processes("600"))


def test_jobs_that_are_refused_or_can_never_start(cluster, kernel):
    assert "invalid partition" in kernel.error("%alloc --queue absent")
    assert "can never start (Partition" in kernel.error("%alloc --queue short --time 1h")
    assert "can never start (Partition" in kernel.error("%alloc --nodes 5")
    assert cluster.jobs() == []
    assert_recovers(cluster, kernel)


def test_the_time_limit(cluster, kernel):
    def run_out(job):
        cluster.run("scontrol", "update", f"job={job}", "EndTime=now+1")

    assert "reached its time limit" in failure_of_a_running_job(kernel, run_out)
    assert_recovers(cluster, kernel)


def test_a_cancel_from_outside(cluster, kernel):
    said = failure_of_a_running_job(kernel, lambda job: cluster.run("scancel", job))
    assert "cancelled" in said
    assert_recovers(cluster, kernel)
    cluster.run("scancel", *cluster.jobs())
    eventually(lambda: not cluster.processes("hold"))
    assert "cancelled" in kernel.error(f"%run {WHERE}")
    assert_recovers(cluster, kernel)


@pytest.mark.parametrize("agent", ["hold", "lead", "remote-node"])
def test_a_dead_agent(cluster, kernel, agent):
    said = failure_of_a_running_job(kernel, lambda _: cluster.processes(agent)[-1].kill())
    assert "agent" in said and "died" in said
    assert_recovers(cluster, kernel)


def test_a_dead_node(cluster, kernel):
    said = failure_of_a_running_job(kernel, lambda _: cluster.node("kill", "n2"))
    assert "n2 has not answered" in said or "a node failed" in said
    cluster.run("scontrol", "update", "node=n2", "state=down", "reason=dead")
    assert_recovers(cluster, kernel, "%alloc --nodes 1")


@pytest.mark.parametrize("node", ["n1", "n2"])
def test_a_cut_network(cluster, kernel, node):
    said = failure_of_a_running_job(kernel, lambda _: cluster.node("cut", node))
    assert "network to it is cut" in said or "a node failed" in said
    cluster.node("mend", node)
    assert_recovers(cluster, kernel)


def test_a_scheduler_that_does_not_answer(cluster, kernel):
    (controller,) = cluster.processes("slurmctld")[:1]
    controller.suspend()
    started = time.monotonic()
    said = kernel.error(TWO_NODES)
    assert "does not answer" in said and time.monotonic() - started < PROMPTLY
    controller.resume()
    job = kernel.run(TWO_NODES).report["job"]
    # The first job may have been taken after all. It finds no key, and ends.
    eventually(lambda: cluster.jobs() == [job])

    controller.suspend()
    assert "does not answer" in kernel.error("%jobs")
    said = kernel.error(f"%run {WHERE}")
    assert "Socket timed out" in said or "not answering" in said
    controller.resume()
    assert_recovers(cluster, kernel)
