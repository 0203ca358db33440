"""Diffusion round a ring of ranks. An argument plants a fault."""

import sys

import numpy as np
from mpi4py import MPI

comm = MPI.COMM_WORLD
rank, size = comm.rank, comm.size
fault = sys.argv[1] if len(sys.argv) > 1 else ""
nx, ny = 6, 4


def exchange(u, step):
    """Fills the two rows of ghosts."""
    up, down = (rank + 1) % size, (rank - 1) % size
    tag = 7 if (fault, rank, step) == ("tag", 1, 2) else 0
    row = -3 if fault == "row" else -2
    comm.Sendrecv(u[row], up, tag, u[0], down, 0)  # upwards
    comm.Sendrecv(u[1], down, 1, u[-1], up, 1)  # downwards


def relax(u, step):
    if (fault, rank, step) == ("raise", 1, 2):
        raise ValueError(f"step {step} is too far")  # raises
    if (fault, rank, step) == ("exit", 1, 2):
        sys.exit(3)  # leaves
    while (fault, step) == ("spin", 2):
        nx * ny  # noqa: B018 spins
    change = np.subtract(  # long
        u[2:] + u[:-2],
        2 * u[1:-1],
    )
    u[1:-1] += 0.25 * change * (1.5 if fault == "gain" and rank == 0 else 1)


u = np.zeros((ny + 2, nx))
u[1:-1] = np.arange(nx) + 100.0 * (rank * ny + np.arange(ny))[:, None]
for step in range(4):
    exchange(u, step)  # loop
    relax(u, step)  # exchanged
try:
    sys.exit(rank)
except SystemExit:
    print(comm.allreduce(u[1:-1].sum()))
