// Passes a number around a ring of ranks, ten times. With an argument it never ends.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int rounds_done;

static int twice(int x) {
  int doubled = 2 * x; // @twice
  return doubled;
}

static int exchange(int value, int rank, int size) {
  int got = 0, to = (rank + 1) % size, from = (rank + size - 1) % size;              // @exchange
  MPI_Sendrecv(&value, 1, MPI_INT, to, 0, &got, 1, MPI_INT, from, 0, MPI_COMM_WORLD, // @send
               MPI_STATUS_IGNORE);
  return got; // @received
}

static void doze(int rank) {
  if (rank == 0) {
    puts("dozing");
    for (;;) {
      usleep(1000); // @doze
    }
  }
  MPI_Barrier(MPI_COMM_WORLD); // @barrier
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int rank, size;                       // @empty
  MPI_Comm_rank(MPI_COMM_WORLD, &rank); // @first
  MPI_Comm_size(MPI_COMM_WORLD, &size); // @second
  int width = rank == 2 ? 9 : 8;
  const char *label = "<b>ring</b>";
  double *cells = calloc(width, sizeof *cells);
  if (argc > 1) {
    doze(rank); // @forever
  }
  for (int step = 0; step < 10; step++) {
    int mine = twice(step) + rank;        // @step
    int got = exchange(mine, rank, size); // @call
    cells[step % 4] = got + 0.1;          // @store
    rounds_done++;                        // @count
  }
  printf("%s done\n", label); // @done
  free(cells);
  MPI_Finalize();
  return 0;
}
