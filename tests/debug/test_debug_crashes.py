"""A crash freezes the job, under a plain run as under the debugger."""

import pytest

from harness import MPIS


@pytest.mark.parametrize(
    ("how", "code", "status", "said"),
    [
        ("null", "crash.signal", 139, "null pointer"),
        ("divide", "crash.signal", 136, "by zero"),
        ("assert", "crash.signal", 134, "zero > 0"),
        ("library", "crash.signal", 139, "SIGSEGV inside"),
        ("recursion", "crash.stack-overflow", 139, "The stack ran out"),
        ("give-up", "crash.signal", 7, "MPI_Abort"),
        ("free", "heap.double-free", 134, "already been freed"),
        ("free-large", "heap.double-free", 139, "already been freed"),
    ],
)
def test_a_crash_is_found_at_the_users_line(kernel, how, code, status, said):
    kernel.build("debug/crash.c")
    cell = kernel.run(f"%run -n 2 ./crash {how}")
    assert (cell.report["state"], cell.codes) == ("crashed", [code])
    assert cell.report["exit_codes"] == {"1": status}
    finding = cell.finding(code)
    line = kernel.line("crash.c", f"@{how.removesuffix('-large')}")
    assert (finding["ranks"], finding["file"], finding["line"]) == ([1], "crash.c", line)
    assert said in finding["message"]


@pytest.mark.parametrize("mpi", MPIS)
@pytest.mark.parametrize(
    "launch", ["%run -n 3 ./crash null", "%debug -n 3 ./crash null\n%continue"]
)
def test_every_rank_stays_open_to_inspection(kernel, mpi, launch):
    kernel.build("debug/crash.c", options=f"--mpi {mpi}")
    assert kernel.run(launch).report["state"] == "crashed"
    assert kernel.run("%print --ranks 2 nowhere").report["values"] == {"2": "0x0"}
    groups = kernel.run("%stacks").report["groups"]
    tops = [(group["ranks"], group["frames"][0]["function"]) for group in groups]
    assert tops == [([0, 1], "MPI_Barrier"), ([2], "fail")]
    assert kernel.run("%continue").report["state"] == "crashed"


@pytest.mark.parametrize("how", ["handled", "child"])
def test_a_signal_that_the_program_survives_is_no_crash(kernel, how):
    kernel.build("debug/crash.c")
    for launch in ["%run -n 2 ./crash {}", "%debug -n 2 ./crash {}\n%continue"]:
        cell = kernel.run(launch.format(how))
        assert (cell.report["exit_codes"], cell.codes) == ({"0": 0, "1": 0}, [])


@pytest.mark.parametrize("how", ["null", "free"])
def test_fortrans_runtime_does_not_get_to_end_the_job(kernel, how):
    kernel.build("debug/heat.f90")
    finding = kernel.run(f"%run -n 2 ./heat {how}").finding("crash.signal")
    assert (finding["ranks"], finding["line"]) == ([0, 1], kernel.line("heat.f90", f"@{how}"))


def test_an_uncaught_exception_is_found_where_it_was_thrown(kernel):
    kernel.build("debug/serial.cpp")
    finding = kernel.run("%run ./serial throw").finding("crash.signal")
    assert finding["line"] == kernel.line("serial.cpp", "@throw")


def test_a_crash_is_reported_without_gdb(kernel):
    kernel.build("debug/crash.c")
    cell = kernel.run("%env HALOSCOPE_GDB=/absent\n%run -n 2 ./crash free")
    assert cell.finding("heap.double-free")["line"] is None
    assert "Install gdb" in cell.text
