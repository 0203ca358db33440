"""The hydro lab's solver, with its solutions applied, is right.

reference/hydro.csv holds totals from running the Fortran kernels of CloverLeaf on the lab's deck.
"""

import csv
import shutil
import subprocess

import numpy as np
import pytest

from harness import ROOT, Kernel

LAB = ROOT / "exercises" / "hydro"
GAMMA = 1.4


@pytest.fixture(scope="module")
def solved(tmp_path_factory):
    folder = shutil.copytree(LAB, tmp_path_factory.mktemp("solved") / "hydro")
    for patch in sorted(folder.glob("solutions/*.patch")):
        subprocess.run(["git", "apply", patch], cwd=folder, check=True)
    with Kernel(folder) as kernel:
        kernel.run("%build . ARCH=gfx942 --release", timeout=600)
        yield kernel


def final_fields(kernel, ranks, deck, names):
    line = kernel.line("hydro.f90", "call mpi_finalize")
    kernel.run(f"%debug -n {ranks} ./hydro {deck}\n%break hydro.f90:{line}\n%continue", timeout=600)
    kernel.run("%grid --cells nx,ny --origin left,bottom --ghost 2")
    for name in names:
        kernel.run(f"%view {name} --save {name}.npy")
    return [np.load(kernel.folder / f"{name}.npy") for name in names]


def test_it_follows_the_reference(solved):
    assert solved.run("%run -n 4 ./hydro", timeout=600).codes == []
    lines = (solved.folder / "hydro.out").read_text().splitlines()
    ours = np.array([line.split()[1:] for line in lines if line.startswith("step:")], dtype=float)
    with (ROOT / "tests/labs/hydro.csv").open() as file:
        reference = np.array(list(csv.reader(file))[1:], dtype=float)
    assert list(ours[:, 0]) == list(reference[:, 0]) and ours[-1, 0] == 535
    assert np.abs(ours[:, 1:3] - reference[:, 2:4]).max() < 1e-9
    assert np.abs(ours[:, 5:8] - reference[:, 4:7]).max() < 0.002


def riemann_density(speed):
    """The exact solution for the lab's gases: a rarefaction to the left, a shock to the right."""
    (rho_l, p_l), (rho_r, p_r) = (1.0, 1.0), (0.2, 0.08)
    c_l, mu = np.sqrt(GAMMA * p_l / rho_l), (GAMMA - 1) / (GAMMA + 1)
    p = np.linspace(p_r, p_l, 1_000_001)
    behind_fan = 2 * c_l / (GAMMA - 1) * (1 - (p / p_l) ** ((GAMMA - 1) / (2 * GAMMA)))
    behind_shock = (p - p_r) * np.sqrt((1 - mu) / (rho_r * (p + mu * p_r)))
    star = np.abs(behind_fan - behind_shock).argmin()
    p, u = p[star], behind_fan[star]
    shocked = rho_r * (p + mu * p_r) / (p_r + mu * p)
    sound = np.clip((1 - mu) * c_l - mu * speed, c_l - (GAMMA - 1) / 2 * u, c_l)
    right = np.where(speed < u * shocked / (shocked - rho_r), shocked, rho_r)
    return np.where(speed < u, rho_l * (sound / c_l) ** (2 / (GAMMA - 1)), right)


def test_it_agrees_with_the_exact_riemann_solution(solved):
    (density,) = final_fields(solved, 2, "hydro.in", ["density"])
    time = float(solved.run("%print time").report["values"]["0"])
    exact = riemann_density((np.arange(1000) * 0.01 + 0.005 - 5) / time)
    error = np.abs(density - exact) / exact
    assert density.shape == (4, 1000)
    # The scheme smears the two jumps over a few cells, and is within 1% everywhere else.
    assert np.quantile(error, 0.95) < 0.01
    assert abs(np.sum(density[0] > 0.35) - np.sum(exact > 0.35)) <= 3, "the shock is misplaced"


def test_the_fields_do_not_depend_on_the_number_of_ranks(solved):
    names = ["density", "energy", "u", "v"]
    alone = final_fields(solved, 1, "check/corner.in", names)
    assert all(np.ptp(field) > 0.1 for field in alone)
    for ranks in [2, 3, 4]:
        shared = final_fields(solved, ranks, "check/corner.in", names)
        for one, other in zip(alone, shared, strict=True):
            assert np.array_equal(one, other)


def test_a_deck_as_people_save_it(solved):
    deck = (LAB / "check/first-steps.in").read_text()
    clean = solved.run("%run ./hydro check/first-steps.in").stdout
    saved = "\ufeff" + deck.upper().replace("  ", "\t").rstrip()
    (solved.folder / "saved.in").write_text(saved, newline="\r\n")
    assert solved.run("%run ./hydro saved.in").stdout == clean
    (solved.folder / "commas.in").write_text(deck.replace("10.0", "10,0"))
    assert "numbers such as 2.5" in solved.run("%run ./hydro commas.in").stderr
    (solved.folder / "dash.in").write_text(deck.replace("10.0", "\u221210.0"))
    assert "long dash" in solved.run("%run ./hydro dash.in").stderr
    (solved.folder / "wide.in").write_text(deck, encoding="utf-16")
    assert "UTF-16" in solved.run("%run ./hydro wide.in").stderr
