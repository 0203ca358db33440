import os
import subprocess

import pytest

from harness import HALOSCOPE, Kernel
from sandbox import Sandbox


@pytest.fixture(scope="session", autouse=True)
def jupyter_folders(tmp_path_factory):
    """Registers the kernel where only the tests see it, and keeps them out of the user's cache."""
    home = tmp_path_factory.mktemp("jupyter")
    for name in ["JUPYTER_DATA_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR"]:
        os.environ[name] = str(home / name.lower())
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "0"
    # The tests expect the virtual GPU, also on a machine with a real one.
    os.environ["HALOSCOPE_GPU"] = "virtual"
    os.environ["XDG_CACHE_HOME"] = str(HALOSCOPE.parent / "test-cache")
    subprocess.run([HALOSCOPE, "install", "--user"], check=True, capture_output=True)


@pytest.fixture
def kernel(tmp_path):
    """A fresh kernel in an empty folder, with a space in its name as users have."""
    folder = tmp_path / "my work"
    folder.mkdir()
    with Kernel(folder) as kernel:
        yield kernel


@pytest.fixture
def sandbox(tmp_path):
    with Sandbox(tmp_path / "disk") as sandbox:
        yield sandbox
