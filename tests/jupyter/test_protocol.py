"""The Jupyter messaging protocol, through real clients."""

import jupyter_kernel_test
import pytest
import zmq
from jupyter_client.session import Session

from harness import Kernel


class TestConformance(jupyter_kernel_test.KernelTests):
    kernel_name = "haloscope"
    language_name = "rust"
    file_extension = ".rs"
    code_hello_world = "!echo 'hello, world'"
    code_stderr = "!echo oops >&2"
    completion_samples = [{"text": "%bui", "matches": ["%build"]}]
    complete_code_samples = ["%pwd", "let a = 1;", "%%bash\nls\n\n"]
    incomplete_code_samples = ["%build a.c \\", "fn main() {", "%%bash\nls"]
    invalid_code_samples = ["%pwd\nls"]
    code_generate_error = "%absent"
    code_execute_result = [{"code": "%env ANSWER=42", "result": "ANSWER=42"}]
    code_display_data = [{"code": "%pwd\n!true", "mime": "text/html"}]
    code_history_pattern = "%env A*"
    supported_history_operations = ("tail", "range", "search")
    code_inspect_sample = "%run"
    # Haloscope has no pager and never clears output, so the suite's tests of those do not apply.
    test_pager = None
    test_clear_output = None


def connect(kernel, kind, port):
    socket = zmq.Context.instance().socket(kind)
    socket.linger, socket.rcvtimeo = 0, 20_000
    socket.connect(f"tcp://{kernel.manager.ip}:{port}")
    return socket


def test_ipc_survives_a_restart_after_a_kill(tmp_path):
    with Kernel(tmp_path, transport="ipc", ip=str(tmp_path / "k")) as kernel:
        assert kernel.run("!echo one").stdout == "one\n"
        kernel.manager.restart_kernel(now=True)
        kernel.client.wait_for_ready(timeout=60)
        assert kernel.run("!echo two").reply["execution_count"] == 1


def test_heartbeat_and_control_answer_while_a_cell_runs(kernel):
    request = kernel.start("!echo begun; sleep 600")
    kernel.await_output(request, "begun")
    with connect(kernel, zmq.REQ, kernel.manager.hb_port) as heartbeat:
        heartbeat.send(b"\x00anything")
        assert heartbeat.recv() == b"\x00anything"
    kernel.client.control_channel.send(kernel.client.session.msg("kernel_info_request", {}))
    assert kernel.client.get_control_msg(timeout=20)["content"]["implementation"] == "haloscope"

    kernel.interrupt()
    assert kernel.finish(request, timeout=20).reply["ename"] == "Interrupted"
    assert kernel.family() == []
    assert kernel.run("!echo next").stdout == "next\n"


@pytest.mark.parametrize(("stop", "status"), [(True, "aborted"), (False, "ok")])
def test_an_error_aborts_the_cells_queued_behind_it(kernel, stop, status):
    failing = kernel.start("!sleep 0.3; false", stop_on_error=stop)
    queued = kernel.start("!touch ran")
    assert kernel.finish(failing).reply["status"] == "error"
    assert kernel.finish(queued).reply["status"] == status
    assert (kernel.folder / "ran").exists() != stop
    assert kernel.run("%pwd").report["directory"] == str(kernel.folder)


def test_a_silent_cell_shows_nothing_and_is_not_counted(kernel):
    cell = kernel.finish(kernel.start("!echo hidden", silent=True))
    assert {message["msg_type"] for message in cell.messages} == {"status"}
    assert kernel.run("%pwd").reply["execution_count"] == 1


def test_bad_messages_are_dropped(kernel):
    content = {"code": "!touch forged", "silent": False}
    session = kernel.client.session

    def signed(*parts):
        return [b"<IDS|MSG>", session.sign(list(parts)), *parts]

    with connect(kernel, zmq.DEALER, kernel.manager.shell_port) as shell:
        Session(key=b"another key").send(shell, "execute_request", content)
        shell.send_multipart([b"junk"])
        shell.send_multipart([b"<IDS|MSG>", b"", b"{}"])
        shell.send_multipart(signed(b"{", b"{}", b"{}", b"{}"))
        shell.send_multipart(signed(b"[]", b"{}", b"{}", b"{}"))
        session.send(shell, "unheard_of_request", {})
        shell.send_multipart(signed(b'{"msg_type": "execute_request"}', b"{}", b"{}", b"7"))
        assert b"has no code" in shell.recv_multipart()[-1]
    assert kernel.run("!ls").stdout == ""


def test_progress_is_one_display_that_is_updated_and_then_emptied(kernel):
    kernel.run("%%writefile Makefile\nall:\n\t@echo first; sleep 1; echo second; sleep 1")
    cell = kernel.run("%build .")
    (shown,) = cell.of_type("display_data")
    updates = cell.of_type("update_display_data")
    assert {update["transient"]["display_id"] for update in updates} == {
        shown["transient"]["display_id"]
    }
    texts = [update["data"]["text/plain"] for update in updates]
    assert any("second" in text for text in texts) and texts[-1] == ""


@pytest.mark.parametrize(
    ("code", "completed"),
    [
        ("%writef", "%%writefile"),
        ("%run --timeo", "%run --timeout"),
        ("# é\n%build my", "# é\n%build my\\ file.c"),
        ("%lab st", "%lab start"),
        ("%lab start sax", "%lab start saxpy"),
        ("!cat my\\ f", "!cat my\\ file.c"),
    ],
)
def test_tab_completes(kernel, code, completed):
    (kernel.folder / "my file.c").touch()
    reply = kernel.client.complete(code, reply=True, timeout=20)["content"]
    assert [code[: reply["cursor_start"]] + match for match in reply["matches"]] == [completed]


def test_shift_tab_explains_the_magic_on_the_cursors_line(kernel):
    reply = kernel.client.inspect("%pwd\n%run -n 4", 12, reply=True, timeout=20)["content"]
    assert "--timeout" in reply["data"]["text/plain"]


def test_a_shutdown_is_answered_while_a_cell_runs(kernel):
    kernel.await_output(kernel.start("!echo begun; sleep 600"), "begun")
    process = kernel.manager.provisioner.process
    reply = kernel.client.shutdown(restart=True, reply=True, timeout=20)
    assert reply["content"] == {"status": "ok", "restart": True}
    assert process.wait(timeout=20) == 0
