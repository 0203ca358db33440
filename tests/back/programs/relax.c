/* The benchmark's solver. Usage: relax CELLS STEPS [POLLS] */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int rank, done, n = atoi(argv[1]), steps = atoi(argv[2]);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  double *u = calloc((n + 2) * (n + 2), sizeof *u), *next = calloc((n + 2) * (n + 2), sizeof *u);
  double start = MPI_Wtime(), now = start;
  int pitch = n + 2, edge = rank ? 1 : n, ghost = rank ? 0 : n + 1;
  for (int step = 0; step < steps; step++) {
    MPI_Request request;
    u[edge * pitch + 1] = 1;
    MPI_Irecv(u + ghost * pitch, pitch, MPI_DOUBLE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &request);
    MPI_Send(u + edge * pitch, pitch, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD);
    for (done = 0; !done;)
      MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    for (int j = 1; j <= n; j++)
      for (int at = j * pitch + 1; at <= j * pitch + n; at++)
        next[at] = (u[at - 1] + u[at + 1] + u[at - pitch] + u[at + pitch]) / 4; /* CELL */
    double *last = u;
    u = next, next = last;
    now = MPI_Wtime();
  }
  for (int poll = argc > 3 ? atoi(argv[3]) : 0; poll > 0; poll--)
    MPI_Iprobe(MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &done, MPI_STATUS_IGNORE);
  if (rank == 0) /* END */
    printf("%f s\n", now - start);
  MPI_Finalize();
}
