"""JupyterLab itself, in a real browser."""

import json
import secrets
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

SOURCE = """\
%%writefile sum.c
#include <mpi.h>
#include <stdio.h>
int scaled(int rank) {
  int value = 100 + rank;
  value *= 2; // stop
  return value;
}
int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  printf("result %d\\n", scaled(rank));
  MPI_Finalize();
}"""
PATIENCE = 120_000


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Opens notebooks made of the cells given."""
    folder = tmp_path_factory.mktemp("lab")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    token = secrets.token_hex()
    settings = {
        "ServerApp.ip": "127.0.0.1",
        "ServerApp.port": port,
        "ServerApp.root_dir": folder,
        "IdentityProvider.token": token,
        "LabApp.news_url": "",
        "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "LabApp.extension_manager": "readonly",
    }
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"]
    server = subprocess.Popen(command + [f"--{name}={value}" for name, value in settings.items()])
    expect.set_options(timeout=PATIENCE)
    try:
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))

            def open_notebook(name, cells):
                notebook = nbformat.v4.new_notebook(cells=cells)
                notebook.metadata.kernelspec = {"name": "haloscope", "display_name": "Haloscope"}
                Path(folder, f"{name}.ipynb").write_text(json.dumps(notebook))
                page = browser.new_page(viewport={"width": 1400, "height": 1100})
                page.set_default_timeout(PATIENCE)
                page.goto(f"http://127.0.0.1:{port}/lab/tree/{name}.ipynb?reset&token={token}")
                expect(page.get_by_text("Haloscope | Idle")).to_be_visible()
                return page

            while socket.socket().connect_ex(("127.0.0.1", port)):
                assert server.poll() is None
                time.sleep(0.2)
            yield open_notebook
    finally:
        server.terminate()
        server.wait()


def run_cell(page, index):
    page.locator(".jp-Notebook .jp-InputPrompt").nth(index).click()
    page.keyboard.press("Control+Enter")


def test_a_gutter_breakpoint_stops_the_ranks(lab):
    page = lab(
        "gutter", list(map(nbformat.v4.new_code_cell, [SOURCE, "%build sum.c\n%run -n 2 ./sum"]))
    )
    run_cell(page, 0)
    expect(page.get_by_text("Wrote 14 lines")).to_be_visible()
    page.get_by_title("Enable Debugger").first.click()
    gutter = page.locator(".cm-breakpoint-gutter").first
    expect(gutter).to_be_visible()
    line, margin = (
        page.locator(".cm-line", has_text="// stop").bounding_box(),
        gutter.bounding_box(),
    )
    page.mouse.click(margin["x"] + margin["width"] / 2, line["y"] + line["height"] / 2)
    expect(page.locator(".jp-DebuggerBreakpoint")).to_have_count(1)

    run_cell(page, 1)
    expect(page.get_by_text("Paused in Debugger")).to_be_visible()
    page.locator('.jp-SideBar [data-id="jp-debugger-sidebar"]').click()
    frames = page.locator(".jp-DebuggerCallstack-body li")
    expect(frames).to_contain_text(["scaled", "main"])
    expect(page.locator(".jp-Notebook .jp-DebuggerEditor-highlight")).to_contain_text("// stop")
    variables = page.locator(".jp-DebuggerVariables-body").first
    expect(variables).to_contain_text("100")

    page.locator('[data-command="debugger:next"]:visible').first.click()
    expect(page.locator(".jp-Notebook .jp-DebuggerEditor-highlight")).to_contain_text(
        "return value"
    )
    expect(variables).to_contain_text("200")
    page.locator("select", has_text="rank 1").select_option("rank 1")
    expect(variables).to_contain_text("202")

    page.locator('[data-command="debugger:continue"]:visible').first.click()
    expect(page.get_by_text("[1] result 202")).to_be_visible()
    expect(page.get_by_text("2 ranks exited with code 0")).to_be_visible()


def test_a_report_survives_the_sanitiser_and_its_diagnosis_unfolds(lab, kernel):
    kernel.run("%lab start saxpy")
    kernel.run("%%writefile a.c\nint main() { return *(volatile int *)0; /* <b>$x$</b> */ }")
    (bundle,) = kernel.run("%build a.c\n%run ./a").bundles[1:]
    # Outputs that this server has not signed are not trusted.
    cell = nbformat.v4.new_code_cell(
        "%run ./a", outputs=[nbformat.v4.new_output("display_data", bundle)]
    )
    report = lab("untrusted", [cell]).locator(".haloscope")
    expect(report.get_by_text("error crash.signal")).to_have_css("color", "rgb(226, 72, 62)")
    source = report.locator("details").first.get_by_text("/* <b>$x$</b> */")
    expect(source).to_be_hidden()
    report.get_by_text("Diagnosis").first.click()
    expect(source).to_be_visible()
