"""The wheel of `make dist`, and the toolchain of environment.yml."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
import pytest
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

from harness import REPORT, ROOT, Kernel
from testbed import skip_loudly

NOBODY = 65534
CONDA = ROOT / "target" / "conda"
# All that a machine with no compilers would still have, and that builds and launchers call.
BASICS = "awk basename bash cat cp cut dirname env grep ldd ls mkdir mv readlink rm sed sh tr uname"
STORIES = {
    "saxpy": [],
    "hydro": ["mpi.deadlock", "gpu.wrong-arch", "heap.double-free", "halo.mismatch"],
}
pytestmark = pytest.mark.timeout(1800)


@pytest.fixture
def prefix():
    """An installation that anyone can reach, and nobody can write."""
    (wheel,) = (ROOT / "dist").glob("*.whl")
    with tempfile.TemporaryDirectory() as folder:
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index"]
        subprocess.run([*pip, "--ignore-installed", "--prefix", folder, wheel], check=True)
        subprocess.run(["chmod", "-R", "a+rX,a-w", folder], check=True)
        yield Path(folder)


@pytest.fixture
def home():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def without_the_checkout(home):
    """What goes before a command for it to run as an ordinary user, with the checkout hidden."""
    if os.geteuid() != 0 or subprocess.run(["unshare", "--mount", "true"]).returncode:
        skip_loudly("hiding the checkout and changing user need root and a mount namespace")
    os.chown(home, NOBODY, NOBODY)
    hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', ROOT]
    return [*hide, "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


def take_lab(lab, prefix, home, path, before=()):
    """Runs the lab's notebook with each solution applied."""
    variables = [f"HOME={home}", f"PATH={path}", "HALOSCOPE_GPU=virtual"]
    haloscope = [*before, shutil.which("env"), "-i", *variables, prefix / "bin/haloscope"]

    def run(*words):
        done = subprocess.run([*haloscope, *words], cwd=home, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    run("lab", "start", lab)
    notebook = home / lab / f"{lab}.ipynb"
    notebook.write_text(notebook.read_text().replace('"%check ', r'"%solution --apply\n%check '))
    run("run", notebook, "-o", "done.ipynb")
    cells = nbformat.read(home / "done.ipynb", as_version=4).cells
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    reports = [output.data[REPORT] for output in outputs if REPORT in output.get("data", {})]
    assert [report for report in reports if report["kind"] == "check"][-1]["complete"]
    codes = {finding["code"] for report in reports for finding in report["findings"]}
    assert codes >= set(STORIES[lab])


def test_the_wheel_loads_on_the_systems_of_clusters():
    (wheel,) = (ROOT / "dist").glob("*-manylinux_2_28_x86_64.whl")
    said = subprocess.check_output([sys.executable, "-m", "auditwheel", "show", wheel], text=True)
    assert int(re.search(r'"manylinux_2_(\d+)_x86_64"', said)[1]) <= 28, said


def test_the_kernel_starts_from_its_kernelspec_with_nothing_on_the_path(prefix, home):
    assert [path.name for path in (prefix / "bin").iterdir()] == ["haloscope"]
    specs = KernelSpecManager(kernel_dirs=[str(prefix / "share/jupyter/kernels")])
    manager = KernelManager(kernel_name="haloscope", kernel_spec_manager=specs)
    manager.start_kernel(cwd=str(home), env={"HOME": str(home)})
    client = manager.blocking_client()
    try:
        client.start_channels()
        assert client.kernel_info(reply=True, timeout=60).get("content")["status"] == "ok"
    finally:
        client.stop_channels()
        manager.shutdown_kernel()


@pytest.mark.parametrize("lab", STORIES)
def test_an_ordinary_user_takes_a_lab_with_the_checkout_gone(lab, prefix, home):
    take_lab(lab, prefix, home, "/usr/bin:/bin", without_the_checkout(home))
    assert (home / ".cache/haloscope").is_dir()


@pytest.fixture
def conda_path(home):
    if not CONDA.is_dir():
        skip_loudly("setup/optional/conda.sh has not been run")
    (home / "bin").mkdir()
    for name in BASICS.split():
        (home / "bin" / name).symlink_to(shutil.which(name))
    return f"{CONDA}/bin:{home}/bin"


@pytest.mark.parametrize("lab", STORIES)
def test_the_labs_need_no_toolchain_but_condas(lab, prefix, home, conda_path):
    take_lab(lab, prefix, home, conda_path)


def test_a_vector_shows_its_elements_under_condas_gdb(kernel, conda_path):
    kernel.run(f"%env PATH={conda_path}")
    kernel.build("debug/serial.cpp")
    cell = kernel.run("%debug ./serial\n%next\n%gdb show version\n%print squares")
    assert "Debian" not in cell.text and cell.report["values"]["0"].endswith("{1, 4, 9}")
    assert kernel.run("%print squares[2]").report["values"] == {"0": "9"}


def test_condas_open_mpi_keeps_its_session_in_the_jobs_folder(kernel, conda_path):
    kernel.run(f"%env PATH={conda_path}")
    cell = kernel.run("%run -n 2 --mpi openmpi /usr/bin/printenv PMIX_SERVER_TMPDIR")
    assert cell.stdout.startswith("[0-1] /dev/shm/haloscope-")


def test_forty_kernels_fill_one_cache_at_once(home):
    source = """\
#include <hip/hip_runtime.h>
__global__ void greet() { printf("student %d\\n", NUMBER); }
int main() { greet<<<1, 1>>>(); return hipDeviceSynchronize(); }
"""

    def work(number):
        return kernels[number].run("%build .\n%run ./greet", timeout=900).stdout

    kernels = []
    try:
        for number in range(40):
            folder = home / str(number)
            folder.mkdir()
            (folder / "greet.hip").write_text(source)
            rule = f"greet: greet.hip\n\thipcc -DNUMBER={number % 4} $< -o $@\n"
            (folder / "Makefile").write_text(rule)
            kernels.append(Kernel(folder, env={"XDG_CACHE_HOME": str(home / "cache")}))
        with ThreadPoolExecutor(40) as pool:
            printed = list(pool.map(work, range(40)))
    finally:
        for kernel in kernels:
            kernel.__exit__()
    assert printed == [f"[0] student {number % 4}\n" for number in range(40)]


def test_without_node_the_build_says_what_it_leaves_out(home):
    (home / "bin").mkdir()
    for name in ["bash", "dirname", "realpath"]:
        (home / "bin" / name).symlink_to(shutil.which(name))
    script = [ROOT / "setup/build-extension", home]
    done = subprocess.run(script, env={"PATH": f"{home}/bin"}, capture_output=True, text=True)
    assert done.returncode == 0 and "Left out: the JupyterLab extension" in done.stderr
    assert not (home / "share").exists()


def test_the_doctor_finds_the_wheels_extension(prefix):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    variables = os.environ | {"PATH": path, "JUPYTER_PATH": f"{prefix}/share/jupyter"}
    said = subprocess.check_output([prefix / "bin/haloscope", "doctor"], env=variables, text=True)
    assert re.search(r"(?m)^ok +Array viewer", said), said
