"""JupyterHub for a class on a Slurm cluster. docs/jupyterhub.md goes through it.

Each student's notebook server is a small batch job. The nodes for their programs are a second job,
which Haloscope submits when a notebook asks.
"""

import socket
import sys
from pathlib import Path

import batchspawner  # noqa: F401  Importing it lets servers report their port to the Hub.

c = get_config()  # type: ignore[name-defined]  # noqa: F821

# The Unix group of those who may log in, with their passwords on this machine.
STUDENTS = "course"
# Further options for the servers' jobs, such as "--partition=shared --reservation=course".
SERVER_OPTIONS = ""
SERVER_HOURS = 4

tools = Path(sys.prefix) / "bin"

c.Authenticator.allowed_groups = {STUDENTS}

# The site's web server ends TLS, and passes requests on to this address.
c.JupyterHub.bind_url = "http://127.0.0.1:8000"
# Servers on the nodes reach the Hub here.
c.JupyterHub.hub_ip = socket.gethostname()
# A restart of the Hub does not interrupt the class.
c.JupyterHub.cleanup_servers = False

c.JupyterHub.spawner_class = "batchspawner.SlurmSpawner"
c.Spawner.default_url = "/lab"
c.Spawner.start_timeout = 600
c.Spawner.http_timeout = 300
c.Spawner.environment = {"PATH": f"{tools}:/usr/local/bin:/usr/bin:/bin"}
# A closed laptop ends its kernels after an hour, and its server half an hour later.
c.Spawner.args = [
    "--MappingKernelManager.cull_idle_timeout=3600",
    "--ServerApp.shutdown_no_activity_timeout=1800",
]

c.SlurmSpawner.exec_prefix = "setpriv --reuid={username} --regid=$(id -g {username}) --init-groups"
# Forty students log in within a minute, and each waiting server is polled.
c.SlurmSpawner.startup_poll_interval = 3
# Without srun, so that the server holds no step that others would wait behind. Builds run here.
c.SlurmSpawner.batch_script = f"""#!/bin/bash
#SBATCH --job-name=jupyter --cpus-per-task=2 --mem=2G --time={SERVER_HOURS}:00:00 --no-requeue
#SBATCH --chdir={{homedir}} --output={{homedir}}/.jupyter-server.log {SERVER_OPTIONS}
exec {{cmd}}
"""
