"""Starting, stopping and stepping a job."""

import os
import signal
import subprocess

import pytest

from harness import MPIS, still_alive


def at(kernel, marker, file="relay.c"):
    return f"{file}:{kernel.line(file, marker)}"


def lines(cell):
    """Each rank's line, from a stop's report."""
    return {rank: stop["line"] for stop in cell.report["stops"] for rank in stop["ranks"]}


def values(kernel, expression):
    return list(kernel.run(f"%print {expression}").report["values"].values())


def gdb_of(kernel):
    family = kernel.family()
    return [process for process in family if process.name() == "gdb"]


@pytest.fixture
def relay(kernel):
    kernel.build("debug/relay.c")
    kernel.run("%debug -n 3 ./relay")
    return kernel


@pytest.mark.parametrize("mpi", MPIS)
def test_ranks_stop_after_init_and_at_the_same_pass_of_a_breakpoint(kernel, mpi):
    kernel.build("debug/relay.c", options=f"--mpi {mpi}")
    cell = kernel.run("%debug -n 3 ./relay")
    assert cell.report["state"] == "stopped"
    assert lines(cell) == dict.fromkeys(range(3), kernel.line("relay.c", "@first"))
    assert "MPI_Comm_rank" in cell.text

    kernel.run(f"%break {at(kernel, '@call')} if step % 4 == 3")
    for step in ["3", "7"]:
        assert kernel.run("%continue").report["state"] == "stopped"
        assert values(kernel, "step") == [step] * 3
    cell = kernel.run("%continue")
    assert (cell.report["state"], cell.codes) == ("exited", [])
    assert cell.report["exit_codes"] == {"0": 0, "1": 0, "2": 0}
    assert "%restart" in kernel.error("%continue")


def test_hits_are_counted_for_each_rank(relay):
    relay.run("%break twice --hit 4 --every 3")
    assert [values(relay, "x") for _ in range(2) if relay.run("%continue")] == [
        ["3"] * 3,
        ["6"] * 3,
    ]
    (listed,) = relay.run("%break").report["breakpoints"]
    assert listed["hits"] == {"0": 7, "1": 7, "2": 7}
    relay.run("%delete 1")
    assert relay.run("%continue").report["state"] == "exited"


def test_the_three_steps(relay):
    relay.run(f"%break {at(relay, '@step')} --hit 3\n%continue\n%delete")
    assert set(lines(relay.run("%step")).values()) == {relay.line("relay.c", "@twice")}
    assert "returned 4" in relay.run("%finish").text
    assert set(lines(relay.run("%next")).values()) == {relay.line("relay.c", "@call")}
    relay.run("%next")
    assert values(relay, "got") == ["6", "4", "5"]
    assert "no caller" in relay.error("%finish")


def test_a_step_that_waits_for_a_stopped_rank_returns_and_is_completed_later(relay):
    relay.run(f"%break {at(relay, '@send')}\n%continue\n%delete")
    cell = relay.run("%next --ranks 1")
    assert (cell.report["state"], cell.report["waiting"], cell.codes) == ("stopped", [1], [])
    assert "waiting in MPI_Sendrecv" in cell.text
    assert relay.run("%print --ranks 1 value").report["values"] == {"1": "1"}

    cell = relay.run("%next --ranks 0,2")
    assert lines(cell) == dict.fromkeys(range(3), relay.line("relay.c", "@received"))


def test_a_paused_rank_no_longer_follows_the_others(relay):
    relay.run(f"%break {at(relay, '@store')} --ranks 0 --hit 2")
    assert relay.run("%continue").report["waiting"] == [1, 2]
    assert relay.run("%pause").report["waiting"] == []
    before = values(relay, "rounds_done")
    relay.run("%delete\n%continue --ranks 0")
    assert values(relay, "rounds_done")[1:] == before[1:]


def test_a_watchpoint_stops_after_the_write(relay):
    relay.run(f"%break {at(relay, '@step')}\n%continue\n%delete\n%watch cells[2] --ranks 1")
    cell = relay.run("%continue")
    assert "from 0 to 4.1" in cell.text
    assert lines(cell)[1] == relay.line("relay.c", "@count")


def test_a_tracepoint_logs_without_stopping(relay):
    relay.run(f"%trace {at(relay, '@store')} step, got - rank if step >= 8")
    cell = relay.run("%continue")
    assert cell.report["state"] == "exited"
    logged = [(row["rank"], *row["values"].items()) for row in cell.report["trace"]]
    assert len(logged) == 6
    assert dict(logged[0][1:]) == {"step": "8", "got - rank": "18"}
    assert relay.run("%trace").report["trace"] == cell.report["trace"]


def test_breakpoints_outlast_a_restart_but_not_a_new_launch(relay):
    relay.run("%break exchange if value == 4 + rank\n%continue\n%kill\n%cd ..")
    assert relay.run("%restart").report["stops"][0]["reason"] == "start"
    relay.run("%continue")
    assert values(relay, "value") == ["4", "5", "6"]
    relay.run("%debug 'my work/relay'")
    assert relay.run("%continue").report["state"] == "exited"


def test_a_breakpoint_can_wait_for_a_job(kernel):
    kernel.build("debug/relay.c")
    kernel.run("%break twice\n%break absent")
    assert "absent" in kernel.run("%debug -n 2 ./relay").text
    assert kernel.run("%continue").report["stops"][0]["function"] == "twice"


def test_an_interrupt_pauses_a_plain_run(kernel):
    kernel.build("debug/relay.c")
    request = kernel.start("%run -n 3 ./relay forever\n%kill")
    kernel.await_output(request, "dozing")
    assert gdb_of(kernel) == []
    kernel.interrupt()
    cell = kernel.finish(request)
    assert cell.report["state"] == "stopped"
    assert cell.report["groups"][0]["ranks"] == [0]
    assert values(kernel, "rank") == ["0", "1", "2"]

    kernel.run(f"%break {at(kernel, '@doze')}")
    assert kernel.run("%continue").report["waiting"] == [1, 2]
    family = kernel.family()
    kernel.run("%kill")
    assert still_alive(family) == []


def test_an_interrupt_gets_through_a_condition_that_is_tested_without_end(kernel):
    kernel.build("debug/heat.f90")
    kernel.run("%debug -n 2 ./heat forever\n%break exchange if rank < 0")
    request = kernel.start("%continue")
    kernel.await_output(request, "diffusing")
    kernel.interrupt()
    assert {stop["reason"] for stop in kernel.finish(request).report["stops"]} == {"paused"}


def test_a_timeout_shows_where_the_ranks_were(kernel):
    kernel.build("debug/relay.c")
    kernel.run("%debug -n 2 --timeout 8 ./relay forever")
    groups = kernel.run("%continue").report["groups"]
    assert [group["frames"][0]["function"] for group in groups] == ["usleep", "MPI_Barrier"]


def test_a_program_without_mpi_stops_at_main(kernel):
    kernel.build("debug/serial.cpp")
    assert lines(kernel.run("%debug ./serial")) == {0: kernel.line("serial.cpp", "@main")}
    kernel.run("%next")
    assert values(kernel, "squares[2]") == ["9"]


def test_a_single_threaded_program_counts_each_hit_once(kernel):
    kernel.copy("debug/plugin.c")
    kernel.run("!cc -g -shared -fPIC plugin.c -o plugin.so\n!cc -g plugin.c -o host -ldl")
    kernel.run("%debug ./host\n%break triple\n%continue")
    assert "hit 2" in kernel.run("%continue").text
    assert kernel.run("%finish").report["stops"][0]["reason"] == "finish"


def test_a_job_can_stop_before_mpi_init(kernel):
    # With Open MPI's module, gfortran records a wrong line for this call.
    kernel.build("debug/heat.f90", options="--mpi mpich")
    cell = kernel.run("%debug --at-main -n 2 ./heat")
    (stop,) = cell.report["stops"]
    assert (stop["ranks"], stop["function"]) == ([0, 1], "diffuse")
    assert stop["line"] == kernel.line("heat.f90", "MPI_Init")
    assert kernel.run("%continue").report["state"] == "exited"


def test_a_script_may_start_the_program(kernel):
    kernel.build("debug/relay.c")
    kernel.run("%%writefile go.sh\n#!/bin/sh\n./relay\necho after")
    kernel.run("!chmod +x go.sh\n%debug -n 2 ./go.sh\n%break twice\n%continue")
    assert values(kernel, "x") == ["0", "0"]


def test_a_breakpoint_is_found_in_a_library_that_is_loaded_later(kernel):
    kernel.copy("debug/plugin.c")
    kernel.run("!cc -g -shared -fPIC plugin.c -o plugin.so\n!cc -g plugin.c -o host -ldl")
    kernel.run("%debug -n 2 ./host\n%break triple if x == 5\n%continue")
    assert values(kernel, "x") == ["5", "5"]


def test_mistakes_are_named_and_the_job_goes_on(relay):
    for code, said in [
        ("%break relay.c:9999", "has code"),
        ("%break absent.c:3", "No source file"),
        ("%break absent", "not defined"),
        ("%break relay.c:", "FILE:LINE"),
        ("%break twice if y == 1", '"y"'),
        ("%break twice if x = 1", "=="),
        ("%break twice --hit 0", "--hit"),
        ("%trace twice", "what to log"),
        ("%watch absent", "no `absent`"),
        ("%delete 7", "no breakpoint 7"),
        ("%continue --ranks 3", "no rank 3"),
        ("%print absent", "%locals"),
        ("%print 1 +", "syntax error"),
        ("%frame up", "no frame"),
        ("%focus --block 1", "not in a GPU kernel"),
        ("%gdb continue", "%continue"),
        ("%gdb nonsense", "Undefined command"),
    ]:
        assert said in relay.error(code), code
    cell = relay.run(f"%break {at(relay, '@empty')}")
    assert cell.report["line"] == relay.line("relay.c", "@first")
    assert "has no code" in cell.text
    relay.run("%delete")
    assert relay.run("%continue").report["state"] == "exited"


def test_a_program_without_debug_information_says_so(kernel):
    kernel.copy("debug/relay.c")
    subprocess.run(["mpicc", "relay.c", "-o", "relay"], cwd=kernel.folder, check=True)
    assert "-g" in kernel.run("%debug -n 2 ./relay").text
    for code in ["%next", "%print rank", "%locals", "%break relay.c:40"]:
        assert "-g" in kernel.error(code), code
    assert kernel.run("%break twice\n%continue").report["stops"][0]["function"] == "twice"


def test_the_job_survives_the_death_of_gdb(relay):
    relay.run("%break twice --hit 3\n%continue")
    (gdb,) = gdb_of(relay)
    os.kill(gdb.pid, signal.SIGKILL)
    assert still_alive([gdb]) == []
    assert values(relay, "x") == ["2"] * 3
    assert "gdb died" in relay.run("%continue").text
    assert values(relay, "x") == ["3"] * 3
    assert relay.run("%delete\n%continue").report["exit_codes"] == {"0": 0, "1": 0, "2": 0}


def test_the_kernel_survives_the_death_of_gdb_while_ranks_run(kernel):
    kernel.build("debug/relay.c")
    kernel.run("%debug -n 2 ./relay forever\n%break twice")
    request = kernel.start("%continue")
    kernel.await_output(request, "dozing")
    os.kill(gdb_of(kernel)[0].pid, signal.SIGKILL)
    assert "%restart" in kernel.finish(request).reply["evalue"]
    assert kernel.run("%restart").report["state"] == "stopped"


def test_a_missing_gdb_is_named(kernel):
    kernel.build("debug/relay.c")
    assert "Install gdb" in kernel.error("%env HALOSCOPE_GDB=/absent\n%debug -n 2 ./relay")
    assert kernel.run("%run -n 2 ./relay").report["state"] == "exited"
