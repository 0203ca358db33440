"""Stand-ins for PBS's commands, PALS's mpiexec and the workspace tools. None is the real thing.

The first argument names the command. $STAND_IN is their folder, where a test may leave these:
`waiting` keeps new jobs queued, with its text as their comment; `bad-json` and `bad-text` spoil
those forms of qstat; `no-history` forgets finished jobs; `down` stops the server; with `pmi`,
MPICH's own launcher makes one world of the ranks. Every call is
noted in `calls`. The words, exit codes and delays of PBS's commands are those of OpenPBS 23.06.
"""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NoReturn

HOME = Path(os.environ["STAND_IN"])
Job = dict[str, str]
# In seconds. A job that PBS has ended shows as running for this long.
KILL_DELAY = 10
# The time that a job has used is brought up to date this often.
SAMPLE = 120


def fail(message: str, code: int) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(code)


def reach_server(complaint: str, code: int) -> None:
    if (HOME / "down").exists():
        fail(f"Connection refused\n{complaint}", code)


def load(job_id: str) -> Job:
    if not (HOME / job_id).exists():
        fail(f"{sys.argv[1]}: Unknown Job Id {job_id}", 153)
    job: Job = json.loads((HOME / job_id).read_text())
    return job


def save(job_id: str, job: Job) -> None:
    draft = HOME / f"draft-{os.getpid()}"
    draft.write_text(json.dumps(job))
    draft.rename(HOME / job_id)


def seconds(clock: str) -> int:
    return sum(int(part) * 60**place for place, part in enumerate(reversed(clock.split(":"))))


def qsub(words: list[str]) -> None:
    reach_server("qsub: cannot connect to server server (errno=15010)", 162)
    *words, script = (word for word in words if word != "-f")
    for line in Path(script).read_text().splitlines():
        if line.startswith("#PBS "):
            words += shlex.split(line)[1:]
    options = list(zip(words[::2], words[1::2], strict=True))
    job = {f"Resource_List.{v.split('=')[0]}": v.split("=", 1)[1] for o, v in options if o == "-l"}
    job |= {"Job_Name": dict(options)["-N"], "queue": dict(options).get("-q", "workq")}
    if job["queue"] != "workq":
        fail("qsub: Unknown queue", 170)
    job_id = f"{len(list(HOME.glob('[0-9]*.server')))}.server"
    waiting = HOME / "waiting"
    save(
        job_id, job | {"job_state": "Q", "comment": waiting.read_text() if waiting.exists() else ""}
    )
    if not waiting.exists():
        with open(dict(options)["-o"], "w") as log:
            command = [sys.executable, __file__, "mom", job_id, script]
            subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
    print(job_id)


def mom(words: list[str]) -> None:
    """Runs a job as PBS does: in a session of its own, without the submitter's environment."""
    job_id, script = words
    job = load(job_id)
    chunks, slots = re.findall(r"^(\d+):.*mpiprocs=(\d+)", job["Resource_List.select"])[0]
    nodes = HOME / f"nodes-{job_id}"
    nodes.write_text("localhost\n" * int(chunks) * int(slots))
    variables = {"PATH": "/usr/bin:/bin", "PBS_JOBID": job_id, "PBS_NODEFILE": str(nodes)}
    shell = subprocess.Popen(["bash", script], env=variables, cwd=HOME, start_new_session=True)
    job |= {"job_state": "R", "session_id": str(shell.pid), "started": str(time.time())}
    save(job_id, job | {"exec_host": "+".join(f"node{n}/0*{slots}" for n in range(int(chunks)))})
    limit = seconds(job["Resource_List.walltime"])
    try:
        code = shell.wait(limit)
        status = code if code >= 0 else 256 - code
    except subprocess.TimeoutExpired:
        print(f"=>> PBS: job killed: walltime {limit + 1} exceeded limit {limit}", flush=True)
        status = -29
    end_session(job["session_id"])
    time.sleep(KILL_DELAY if status in (-29, 256 + signal.SIGTERM) else 0.5)
    save(job_id, job | {"job_state": "F", "Exit_status": str(status)})


def end_session(session: str) -> None:
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if os.getsid(int(process.name)) == int(session):
                os.kill(int(process.name), signal.SIGTERM)
        except ProcessLookupError:
            continue


def qstat(words: list[str]) -> None:
    job_id, forgets = words[-1], (HOME / "no-history").exists()
    heading = {"timestamp": int(time.time()), "pbs_server": "server"}

    def refuse(message: str, code: int) -> NoReturn:
        if "json" in words:
            print(json.dumps(heading, indent="\t"))
        fail(message, code)

    if (HOME / "down").exists():
        refuse("Connection refused\nqstat: cannot connect to server server (errno=15010)", 255)
    if "-x" in words and forgets:
        refuse(f"qstat: PBS is not configured to maintain job history {job_id}", 0)
    job = load(job_id)
    if job["job_state"] == "F" and forgets:
        refuse(f"qstat: Unknown Job Id {job_id}", 153)
    if job["job_state"] == "F" and "-x" not in words:
        advice = "use -x or -H to obtain historical job information"
        refuse(f"qstat: {job_id} Job has finished, {advice}", 35)
    if "started" in job:
        started = float(job.pop("started"))
        job["stime"] = time.ctime(started)
        if sampled := (time.time() - started) // SAMPLE * SAMPLE:
            job["resources_used.walltime"] = time.strftime("%H:%M:%S", time.gmtime(sampled))
    if "json" in words:
        nested: dict[str, object] = {name: value for name, value in job.items() if "." not in name}
        for group in {name.split(".")[0] for name in job if "." in name}:
            nested[group] = {n.split(".")[1]: v for n, v in job.items() if n.startswith(group)}
        text = json.dumps(heading | {"Jobs": {job_id: nested}}, indent="\t")
        print(text.replace('"workq"', r'"work\,q"') if (HOME / "bad-json").exists() else text)
    elif (HOME / "bad-text").exists():
        print("<html>")
    else:
        print(f"Job Id: {job_id}")
        for name, value in job.items():
            print("\n\t".join(re.findall(".{1,78}", f"    {name} = {value}")))


def qselect(_: list[str]) -> None:
    jobs = sorted(path.name for path in HOME.glob("[0-9]*.server"))
    print(*(job_id for job_id in jobs if load(job_id)["job_state"] == "Q"), sep="\n")


def qdel(words: list[str]) -> None:
    reach_server("Couldn't connect to cluster: server", 162)
    job = load(words[0])
    if job["job_state"] == "F":
        fail(f"qdel: Job has finished {words[0]}", 35)
    if job["job_state"] == "R":
        end_session(job["session_id"])
    else:
        save(words[0], job | {"job_state": "F"})


def mpiexec(words: list[str]) -> None:
    """All nodes are this machine, so each gets a folder of its own in place of its own /dev/shm."""
    assert "PBS_JOBID" in os.environ and "--no-transfer" in words
    ranks, per_node = (int(words[words.index(option) + 1]) for option in ["-n", "--ppn"])
    command = words[next(i for i, word in enumerate(words) if word.startswith("/")) :]
    if (HOME / "pmi").exists():
        hydra = ["/usr/bin/mpiexec.hydra", "-disable-auto-cleanup", "-launcher", "fork"]
        each = [sys.executable, "-S", __file__, "task", str(per_node), *command]
        os.execv(hydra[0], [*hydra, "-hosts", "localhost", "-n", str(ranks), *each])
    children = [subprocess.Popen(**placed(rank, per_node, command)) for rank in range(ranks)]
    sys.exit(max(abs(child.wait()) for child in children))


def placed(rank: int, per_node: int, command: list[str]) -> dict[str, Any]:
    node, local = divmod(rank, per_node)
    numbers = {"PALS_RANKID": rank, "PALS_LOCAL_RANKID": local, "PALS_NODEID": node}
    own = [f"{word}-{node}" if word.startswith("/dev/shm/") else word for word in command]
    return {"args": own, "env": os.environ | {name: str(it) for name, it in numbers.items()}}


def task(words: list[str]) -> None:
    own = placed(int(os.environ["PMI_RANK"]), int(words[0]), words[1:])
    os.execve(own["args"][0], own["args"], own["env"])


def ws_find(words: list[str]) -> None:
    if not (HOME / f"ws-{words[0]}").exists():
        sys.exit(1)
    print(HOME / f"ws-{words[0]}")


def ws_allocate(words: list[str]) -> None:
    (HOME / f"ws-{words[0]}").mkdir()
    print(f"Info: creating workspace.\nremaining time in days: {words[1]}", file=sys.stderr)
    ws_find(words)


with open(HOME / "calls", "a") as calls:
    print(shlex.join(sys.argv[1:]), file=calls)
globals()[sys.argv[1]](sys.argv[2:])
