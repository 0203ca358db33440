"""JupyterLab in a real browser, with Haloscope installed from its wheel."""

import contextlib
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time

import nbformat
from playwright.sync_api import expect, sync_playwright

from harness import ROOT, free_ports, program

PATIENCE = 120_000
EXTENSION = "share/jupyter/labextensions/haloscope-jupyterlab"


def install(prefix):
    """With `HALOSCOPE_BIN`, the kernel stays that build's, with the extension as last built."""
    if "HALOSCOPE_BIN" in os.environ:
        shutil.copytree(ROOT / "target/labextension", prefix / EXTENSION)
    else:
        (wheel,) = (ROOT / "dist").glob("*.whl")
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index"]
        subprocess.run([*pip, "--ignore-installed", "--prefix", prefix, wheel], check=True)
    assert (prefix / EXTENSION).is_dir()
    return prefix / "share/jupyter"


@contextlib.contextmanager
def chromium():
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@contextlib.contextmanager
def serve(folder, data, env=()):
    """Gives the address of a JupyterLab in `folder`, and its token."""
    port = next(free_ports())
    token = secrets.token_hex()
    settings = {
        "ServerApp.ip": "127.0.0.1",
        "ServerApp.port": port,
        "ServerApp.root_dir": folder,
        "IdentityProvider.token": token,
        "LabApp.news_url": "",
        "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "LabApp.extension_manager": "readonly",
        "LabApp.expose_app_in_browser": True,
    }
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"]
    command += [f"--{name}={value}" for name, value in settings.items()]
    own = {"JUPYTER_PATH": str(data), "JUPYTER_CONFIG_DIR": str(folder / ".settings")}
    asked = folder / ".settings/lab/user-settings/@jupyterlab/apputils-extension"
    asked.mkdir(parents=True)
    (asked / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    server = subprocess.Popen(command, env=os.environ | own | dict(env))
    try:
        while socket.socket().connect_ex(("127.0.0.1", port)):
            assert server.poll() is None
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}", token
    finally:
        server.terminate()
        server.wait()


class Lab:
    """One user's window."""

    def __init__(self, browser, folder, address, token=None):
        self.folder, self.address, self.token = folder, address, token
        self.page = browser.new_page(viewport={"width": 1500, "height": 1100})
        self.page.set_default_timeout(PATIENCE)
        self.errors = []
        self.page.on("pageerror", lambda error: self.errors.append(error.stack or ""))

    def visit(self, path=""):
        token = f"&token={self.token}" if self.token else ""
        self.page.goto(f"{self.address}/lab{path}?reset{token}")
        return self.page

    def open(self, *cells, name="work.ipynb"):
        """A new notebook of these cells. A string is a code cell."""
        cells = [nbformat.v4.new_code_cell(it) if isinstance(it, str) else it for it in cells]
        notebook = nbformat.v4.new_notebook(cells=cells)
        notebook.metadata.kernelspec = {"name": "haloscope", "display_name": "Haloscope"}
        (self.folder / name).write_text(json.dumps(notebook))
        self.visit(f"/tree/{name}")
        self.wait_until_idle()
        return self.page

    def copy(self, name, marker):
        """Copies one of the tests' programs, and gives the `file:line` that has the marker."""
        source = program(name)
        shutil.copy(source, self.folder)
        lines = source.read_text().splitlines()
        return f"{source.name}:{next(at for at, it in enumerate(lines, 1) if marker in it)}"

    def wait_until_idle(self):
        expect(self.page.get_by_text("Haloscope | Idle")).to_be_visible()

    def command(self, name, **arguments):
        run = "async ([name, args]) => { await jupyterapp.commands.execute(name, args); }"
        self.page.evaluate(run, [name, arguments])

    def cell(self, place):
        """By its place in the notebook, or by some of its code."""
        cells = self.page.locator(".jp-NotebookPanel:visible .jp-Cell")
        if isinstance(place, int):
            return cells.and_(self.page.locator(f'[data-windowed-list-index="{place}"]'))
        return cells.filter(has=self.page.locator(".cm-content", has_text=place)).first

    def start(self, place):
        cell = self.cell(place)
        cell.locator(".jp-InputPrompt").click()
        self.page.keyboard.press("Control+Enter")
        return cell

    def run(self, place):
        """Gives the cell's output, once the cell is over."""
        prompt = self.cell(place).locator(".jp-InputPrompt")
        before = prompt.text_content()
        cell = self.start(place)
        expect(prompt).not_to_have_text(before)
        expect(prompt).not_to_contain_text("*")
        return cell.locator(".jp-OutputArea")

    def tab(self, name):
        self.page.locator("#jp-main-dock-panel .lm-TabBar-tab", has_text=name).click()

    def edit(self, path):
        self.command("docmanager:open", path=path)
        editor = self.page.locator(".jp-FileEditor:visible")
        expect(editor.locator(".cm-line").first).not_to_be_empty()
        return editor

    def go_dark(self):
        self.command("apputils:change-theme", theme="JupyterLab Dark")
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def photograph(self, name):
        """For a person to look at, if `HALOSCOPE_SCREENS` names a folder."""
        if folder := os.environ.get("HALOSCOPE_SCREENS"):
            self.page.wait_for_timeout(600)
            self.page.screenshot(path=f"{folder}/{name}.png")
