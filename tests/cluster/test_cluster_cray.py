"""A stand-in for a Cray (see tests/support/cray.py), on the real Slurm and on PBS's stand-ins."""

import pytest
import tomllib

from cray import mock_cray
from harness import HALOSCOPE, Kernel
from testbed import Cluster, stand_ins

pytestmark = pytest.mark.timeout(900)
TWO_NODES = "%alloc --nodes 2 --ranks-per-node 2"


@pytest.fixture(scope="module")
def slurm():
    with Cluster.or_skip() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def login(slurm):
    variables = mock_cray(slurm.folder / "cray")
    return ["/usr/bin/env", *(f"{name}={value}" for name, value in variables.items())]


@pytest.fixture
def on_slurm(slurm, login):
    with slurm.kernel(through=login) as kernel:
        yield kernel
        kernel.run("%release --all")


@pytest.fixture
def on_pbs(tmp_path):
    server, variables = tmp_path / "pbs", mock_cray(tmp_path / "cray")
    (tmp_path / "cray/bin/sbatch").unlink()
    variables = stand_ins(server, "mpiexec") | variables | {"PATH": f"{server}:{variables['PATH']}"}
    (server / "pmi").touch()
    with Kernel(tmp_path, variables) as kernel:
        yield kernel
        kernel.run("%release --all")


@pytest.mark.parametrize("site", ["on_slurm", "on_pbs"])
def test_the_hydro_lab_passes_with_no_profile(site, request):
    kernel = request.getfixturevalue(site)
    built = kernel.run(f"{TWO_NODES}\n%lab start hydro\n%build .", timeout=400)
    assert "Only gfortran gives Fortran a history" in built.text
    libraries = kernel.run("!ldd hydro").stdout
    assert "libmpi_cray.so.12" in libraries and "libamdhip64.so.6" in libraries
    assert kernel.run("%run -n 4 ./hydro").finding("mpi.deadlock")["file"] == "halo.f90"
    for stage in range(1, 5):
        check = kernel.run("%solution --apply\n%check", timeout=600)
        assert check.report["passed"], f"stage {stage}: {check.text}"

    # The real runtime is mapped too, and must not cost the virtual GPU its threads.
    stop = kernel.run("%build .\n%debug -n 4 ./hydro\n%break fill_region\n%continue", timeout=400)
    assert stop.report["stops"][0]["gpu"]["kernel"].startswith("fill_region")


def test_a_makefile_that_calls_the_wrappers_gets_lines_and_checks(on_slurm):
    on_slurm.copy("cluster/strips.c")
    on_slurm.write("Makefile", "strips: strips.c\n\tCC -O2 -x c $< -o $@\n")
    assert "has no history" in on_slurm.run("%build .").text
    assert "no launcher but Slurm's" in on_slurm.error("%run --local -n 2 ./strips")
    cell = on_slurm.run(f"{TWO_NODES}\n%run -n 4 ./strips deadlock")
    assert cell.finding("mpi.deadlock")["file"] == "strips.c"


def test_the_doctor_tries_a_site_and_keeps_its_report_anonymous(slurm, login):
    folder = slurm.own("alice", ".config")
    (folder / "haloscope/sites").mkdir(parents=True)
    doubts = ["Whether gdb may attach.", "Whether the canteen is open."]
    profile = f"unconfirmed = {doubts}\nranks_per_node = 1\naccount = 'grant42'\n"
    (folder / "haloscope/sites/ours.toml").write_text(profile)
    doctor = ["env", f"--chdir={folder}", *login, HALOSCOPE, "doctor", "--site", "ours"]
    said = slurm.run(*doctor, user="alice")

    report, profile = said.split("\n# ")
    rows = [
        line.split()[0] for line in report.splitlines() if line[10:11] == " " and line[0] != " "
    ]
    assert rows.count("ok") >= 9 and "FAILED" not in report, said
    assert not any(word in said for word in ["alice", "grant42", str(slurm.folder), " n1", "10.77"])
    settings = tomllib.loads(f"# {profile}")
    assert (settings["unconfirmed"], settings["scheduler"]) == (doubts[1:], "slurm")
    assert slurm.jobs() == []
