"""Two students at once under a real JupyterHub, with the configuration that we ship."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from browser import install
from harness import HALOSCOPE, ROOT, program
from testbed import USERS, Cluster
from waiting import eventually

SHIPPED = ROOT / "kernel/allocation/jupyterhub"
TOKEN = "a-token-for-this-test-alone"
# Only who may come in, and where this machine keeps things, differ from a real installation.
CONFIGURATION = """
load_subconfig({shipped!r})
c = get_config()
c.Authenticator.allowed_users = {{"alice", "bob"}}
c.JupyterHub.services = [{{"name": "test", "api_token": {token!r}}}]
scopes = ["admin:servers", "access:servers", "read:users"]
c.JupyterHub.load_roles = [{{"name": "test", "services": ["test"], "scopes": scopes}}]
c.Spawner.environment.update(
    JUPYTER_PATH="{folder}/share/jupyter", HALOSCOPE_SYSTEM_CONFIG="{folder}"
)
"""


@pytest.fixture
def hub():
    with Cluster.or_skip() as cluster:
        folder = cluster.folder
        shutil.copy(SHIPPED / "haloscope.toml", folder)
        cluster.run(HALOSCOPE, "install", "--prefix", folder)
        shipped = str(SHIPPED / "jupyterhub_config.py")
        text = CONFIGURATION.format(shipped=shipped, token=TOKEN, folder=folder)
        (folder / "hub.py").write_text(text)
        # Debian's proxy has its modules where only Debian's Node.js looks.
        command = [
            "NODE_PATH=/usr/share/nodejs",
            sys.executable,
            "-m",
            "jupyterhub",
            "-f",
            "hub.py",
        ]
        with open(folder / "hub.log", "w") as log:
            subprocess.Popen([*cluster.prefix(folder=folder), *command], stdout=log, stderr=log)
        eventually(lambda: "JupyterHub is now running" in (folder / "hub.log").read_text(), 180)
        yield cluster
        print((folder / "hub.log").read_text()[-6000:])


def attend(cluster, user, cells):
    student = [sys.executable, program("cluster/student.py"), TOKEN, user, *cells]
    done = subprocess.run([*cluster.prefix(), *student], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_two_students_at_once(hub):
    cells = [
        f"%build {program('launch/ring.c')} -o ring",
        "%run -n 4 ./ring",
        "%run env",
        "!tr '\\0' '\\n' </proc/$PPID/environ",
    ]
    with ThreadPoolExecutor() as pool:
        results = dict(
            zip(USERS, pool.map(lambda user: attend(hub, user, cells), USERS), strict=True)
        )

    jobs = [line.split() for line in hub.jobs("%u %j %i")]
    for user, (_, ring, of_rank, of_kernel) in results.items():
        (allocation,) = [job for owner, name, job in jobs if owner == user and name != "jupyter"]
        assert "world of 4" in ring
        assert f"SLURM_JOB_ID={allocation}\n" in of_rank and f"USER={user}\n" in of_rank
        inherited = dict(line.split("=", 1) for line in of_kernel.splitlines() if "=" in line)
        assert inherited["SLURM_JOB_NAME"] == "jupyter"
        assert inherited["JUPYTERHUB_API_TOKEN"] not in of_rank and "=jupyter\n" not in of_rank
        for holder in hub.processes("hold"):
            assert inherited["JUPYTERHUB_API_TOKEN"] not in str(holder.environ())
    assert len(hub.processes("hold")) == 2


def test_an_instructor_follows_only_what_students_let_them_read(hub, tmp_path):
    shutil.copytree(install(tmp_path) / "labextensions", hub.folder / "share/jupyter/labextensions")
    course = hub.folder / "course"
    for name, mode in [("open", 0o755), ("private", 0o700)]:
        (course / name).mkdir(parents=True, mode=mode)
        os.chown(course / name, USERS["alice"], USERS["alice"])
    crash = "%%writefile a.c\nint main() { return *(volatile int *)0; }"
    starts = [f"%lab start hydro {course}/private/hydro", f"%lab start saxpy {course}/open/saxpy"]
    attend(hub, "alice", [*starts, crash, "%hint\n%build a.c\n%run --local ./a"])
    attend(hub, "bob", [])

    instructor = [sys.executable, program("cluster/instructor.py"), TOKEN, "bob", f"{course}/*"]
    rows = json.loads(hub.run(f"HOME={tmp_path}", *instructor))
    assert [row[1:3] + row[4:6] for row in rows] == [
        ["saxpy", "1 of 1", "crash.signal", "1"],
        ["", "unreadable", "", ""],
    ]
