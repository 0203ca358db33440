"""MPI checking, on real programs under both MPIs."""

import shutil
import subprocess
import sys

import pytest

from harness import MPIS, Kernel, program
from marks import assert_lines


@pytest.fixture(scope="module")
def lab(mpi, tmp_path_factory):
    """One kernel for each MPI, with the C programs built."""
    folder = tmp_path_factory.mktemp("my mpi")
    shutil.copytree(program("mpi"), folder, dirs_exist_ok=True)
    for name in ["hangs", "faults", "innocent"]:
        subprocess.run([f"mpicc.{mpi}", "-g", f"{name}.c", "-o", name], cwd=folder, check=True)
    with Kernel(folder) as kernel:
        yield kernel


@pytest.mark.parametrize(
    ("case", "size", "roots", "queued", "says"),
    [
        ("wrong_tag", 4, [2, 3], [0, 1], "tag 17 from rank 2; rank 2 sent it tag 71"),
        ("wrong_comm", 2, [0, 1], [], "on the communicator from MPI_Comm_dup"),
        ("wrong_peer", 3, [0, 1], [2], "sent tag 5 to rank 2 instead"),
        ("ring", 3, [0, 1, 2], [], "rank 2 waits in MPI_Recv"),
        ("long_sends", 2, [0, 1], [], "only while MPI buffers"),
        ("one_too_few", 3, [0, 1, 2], [], "from any rank; ranks 1-2 have already called MPI_Fin"),
        ("wait_any", 2, [0, 1], [], "MPI_Waitany"),
        ("persistent", 2, [0, 1], [], "Rank 1 waits in MPI_Wait"),
        ("repeated", 2, [0, 1], [], "rank 0 has already called MPI_Finalize"),
        ("peer_exits", 2, [0, 1], [], "rank 0 has exited"),
        ("probe", 2, [0, 1], [], "any tag from rank 0"),
        ("skipped_collective", 3, [0, 1, 2], [], "for rank 1 to join"),
        ("crossed_barriers", 2, [0, 1], [], "for rank 0 to join"),
        ("between_groups", 4, [0, 2], [1, 3], "tag 0 from rank 2 on the communicator from MPI_Int"),
        ("fence", 2, [0, 1], [], "MPI_Win_fence"),
        ("exposure", 2, [0, 1], [], "rank 1 to call MPI_Win_complete"),
        ("held_lock", 2, [0, 1], [], "a lock that rank 0 holds"),
        ("beside_a_sleeper", 3, [0, 1], [], "MPI_Recv"),
        ("threads_allowed", 2, [0, 1], [], "MPI_Recv"),
    ],
)
def test_a_deadlock_explains_itself(lab, case, size, roots, queued, says):
    cell = lab.run(f"%run -n {size} hangs {case}")
    finding = cell.finding("mpi.deadlock")
    assert (cell.report["state"], finding["ranks"]) == ("deadlocked", roots)
    # A rank that is slow to come to its wait is not in the picture yet.
    assert set(cell.report["queued"]) <= set(queued)
    assert says in finding["message"]
    assert_lines(lab, finding, "hangs.c", case.replace("threads_allowed", "ring"))
    assert "data:image/png" in cell.html


@pytest.mark.parametrize("case", ["short_sends", "early_root", "early_request"])
def test_strict_mode_exposes_reliance_on_buffering(lab, case):
    relaxed = lab.run(f"%run -n 2 hangs {case}")
    assert (relaxed.report["state"], relaxed.codes) == ("exited", [])
    strict = lab.run(f"%run -n 2 --strict hangs {case}")
    assert_lines(lab, strict.finding("mpi.deadlock"), "hangs.c", case)


@pytest.mark.parametrize(
    ("case", "size", "status"),
    [
        ("slow_peer", 3, "rank 1 waiting in MPI_Recv"),
        ("polling", 2, "ranks 0-1 polling MPI_Test"),
        ("threads", 2, "ranks 0-1 waiting in MPI_Recv"),
    ],
)
def test_a_long_wait_gets_a_status_line_and_no_verdict(lab, case, size, status):
    (lab.folder / "go").unlink(missing_ok=True)
    request = lab.start(f"%run -n {size} hangs {case}")
    line = f"{status} at hangs.c:{lab.line('hangs.c', f'@{case}:here')} for "
    lab.follow(request, lambda message: line in str(message["content"].get("data")), timeout=60)
    (lab.folder / "go").touch()
    cell = lab.finish(request)
    assert (cell.report["state"], cell.codes) == ("exited", [])


def test_waiting_for_a_rank_at_a_breakpoint_is_no_deadlock(lab):
    lab.run("%debug -n 2 hangs early_root")
    lab.run(f"%break hangs.c:{lab.line('hangs.c', '@early_root:here') + 1}")
    cell = lab.run("%continue")
    lab.run("%delete")
    assert (cell.report["state"], cell.report["waiting"], cell.codes) == ("stopped", [1], [])
    assert "in MPI_Recv for rank 0" in cell.text
    assert lab.run("%continue").report["state"] == "exited"


def test_a_failed_call_weakens_the_verdict_openly(lab):
    cell = lab.run("%run -n 2 hangs failed_call")
    assert cell.codes == []
    assert "MPI_COMM_WORLD were not checked after MPI_Waitall" in cell.report["unchecked"][0]


def test_mpi_that_is_opened_privately_is_followed(lab, mpi):
    """This is how Python loads it."""
    build = [f"mpicc.{mpi}", "-g", "-shared", "-fPIC", "faults.c", "-o", "plugin.so"]
    subprocess.run(build, cwd=lab.folder, check=True)
    arguments = "(ctypes.c_char_p * 3)(b'faults', b'unreceived')"
    script = f"import ctypes; ctypes.CDLL('./plugin.so').main(2, {arguments})"
    (lab.folder / "load.py").write_text(script)
    cell = lab.run(f"%run -n 2 --mpi {mpi} {sys.executable} load.py")
    assert_lines(lab, cell.finding("mpi.leak"), "faults.c", "unreceived")


def test_no_check_gives_no_verdict(lab):
    assert lab.run("%run -n 2 --no-check --timeout 3 hangs ring").codes == ["run.timeout"]
    assert lab.run("%run -n 2 --no-check faults unreceived").codes == []
    assert "--strict" in lab.error("%run -n 2 --no-check --strict hangs ring")


def test_stacks_name_the_mpi_call_and_not_the_tracer(lab):
    lab.run("%run -n 2 hangs ring")
    (group,) = lab.run("%stacks").report["groups"]
    assert [frame["function"] for frame in group["frames"][:2]] == ["MPI_Recv", "ring"]


def test_queues_show_both_sides_of_a_near_miss(lab):
    lab.run("%run -n 4 hangs wrong_tag")
    cell = lab.run("%queues --ranks 3")
    (receive,), (message,) = cell.report["pending"], cell.report["unmatched"]
    assert (receive["kind"], receive["peer"], receive["tag"]) == ("receive", 2, 17)
    assert (message["from"], message["tag"], message["data"]) == (2, 71, "1 × MPI_INT")
    assert message["line"] == lab.line("hangs.c", "@wrong_tag:other")
    assert cell.report["traffic"] == [{"from": 2, "to": 3, "messages": 1, "bytes": 4}]
    assert "data:image/png" in cell.html
    assert "only ranks 0-3" in lab.error("%queues --ranks 4")


@pytest.mark.parametrize(
    ("case", "code", "says"),
    [
        ("wrong_type", "mismatch", "receives it as 2 × MPI_DOUBLE"),
        ("too_long", "mismatch", "has room for only 4 × MPI_INT"),
        ("late_mismatch", "mismatch", "receives it as 1 × MPI_FLOAT"),
        ("reused_handle", "mismatch", "sends 3 × MPI_INT"),
        ("wrong_operator", "mismatch", "rank 1 uses MPI_MAX"),
        ("wrong_root", "mismatch", "the root of MPI_Bcast"),
        ("wrong_call", "mismatch", "rank 1 calls MPI_Reduce"),
        ("wrong_share", "mismatch", "expects 3 × MPI_INT"),
        ("lone_broadcast", "mismatch", "which rank 1 never joined"),
        ("no_such_rank", "invalid-argument", "destination rank 2"),
        ("uncommitted", "invalid-argument", "not committed"),
        ("unmodelled_call", "invalid-argument", "topology"),
        ("short_array", "invalid-argument", "is 16 bytes long"),
        ("misdescribed", "invalid-argument", "`doubles` holds `double`"),
        ("changed", "buffer-in-use", "changed before MPI_Waitall"),
        ("overlapped", "buffer-in-use", "an unfinished MPI_Irecv"),
        ("lost_request", "leak", "never completed"),
        ("unreceived", "leak", "tag 3 that rank 0 sent to rank 1"),
    ],
)
def test_an_error_that_does_not_hang_is_found(lab, case, code, says):
    cell = lab.run(f"%run -n 2 faults {case}")
    finding = cell.finding(f"mpi.{code}")
    assert cell.codes == [f"mpi.{code}"] and "unchecked" not in cell.report
    assert says in finding["message"] and finding["severity"] == "error"
    assert_lines(lab, finding, "faults.c", case)


def test_a_call_that_the_library_refuses_leaves_the_job_open(lab):
    assert lab.run("%run -n 2 faults unmodelled_call").report["state"] == "crashed"
    assert "unmodelled_call" in lab.run("%stacks").text


def test_a_datatype_that_leads_to_null_does_not_blame_the_buffer(lab):
    findings = lab.run("%run -n 2 faults wrong_base").report["findings"]
    said = [it["message"] for it in findings if it["code"] == "mpi.invalid-argument"]
    assert said and all("Check the datatype's displacements" in it for it in said)


def test_a_missing_finalize_points_at_init(lab):
    finding = lab.run("%run -n 1 faults no_finalize").finding("mpi.leak")
    assert "MPI_Finalize" in finding["message"]
    assert finding["line"] == lab.line("cases.h", "@init")


@pytest.mark.parametrize("options", ["", "--strict"])
def test_correct_code_that_looks_wrong_passes(lab, options):
    cell = lab.run(f"%run -n 2 {options} innocent all")
    assert (cell.codes, cell.report["exit_codes"]) == ([], {"0": 0, "1": 0}), cell.text
    assert "unchecked" not in cell.report


@pytest.mark.parametrize("binding", [1, 2, 3], ids=["mpif.h", "mpi", "mpi_f08"])
def test_each_fortran_binding_is_followed(lab, mpi, binding):
    build = [f"mpif90.{mpi}", "-g", f"-DBINDING={binding}", "exchange.F90", "-o", "exchange"]
    subprocess.run(build, cwd=lab.folder, check=True)
    cell = lab.run("%run -n 2 exchange")
    finding = cell.finding("mpi.deadlock")
    assert cell.codes == ["mpi.deadlock"] and "total 12.0" in cell.stdout
    lines = [place["line"] for place in [finding, *finding["related"]]]
    assert lines == [lab.line("exchange.F90", mark) for mark in ["@receive", "@send", "@barrier"]]


def test_a_script_may_start_a_program_of_another_mpi(lab, mpi):
    (other,) = set(MPIS) - {mpi}
    lab.run("%%writefile start.sh\n#!/bin/sh\nls > /dev/null && ./faults unreceived")
    lab.run("!chmod +x start.sh")
    assert lab.run(f"%run -n 2 --mpi {mpi} start.sh").codes == ["mpi.leak"]
    # This one does not show which program it starts.
    lab.run("%%writefile start.sh\n#!/bin/sh\n./fault? misdescribed")
    cell = lab.run(f"%run -n 2 --mpi {other} start.sh")
    assert (cell.codes, cell.report["exit_codes"]) == (["mpi.world-size"], {"0": 0, "1": 0})
    assert "were not checked" in cell.report["unchecked"][0]
