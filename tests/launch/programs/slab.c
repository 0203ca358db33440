// A ring of slabs. Given `slip`, rank 1 sends the wrong cell from the third step on.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void smooth(double *cells, int width);

int main(int argc, char **argv) {
  int rank, size, level, width = 6;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  // Volatile, so that an optimised build has them too.
  volatile int first = rank * width, step;
  double *volatile slab = calloc(width + 2, sizeof(double));
  int left = (rank + size - 1) % size, right = (rank + 1) % size;
  for (int i = 1; i <= width; i++)
    slab[i] = (first + i) * (first + i);
  for (step = 1; step <= 4; step++) {
    int last = width - (argc > 1 && !strcmp(argv[1], "slip") && rank == 1 && step >= 3);
    MPI_Sendrecv(&slab[last], 1, MPI_DOUBLE, right, 0, &slab[0], 1, MPI_DOUBLE, left, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(&slab[1], 1, MPI_DOUBLE, left, 1, &slab[width + 1], 1, MPI_DOUBLE, right, 1,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    smooth(slab, width); // exchanged
  }
  printf("done\n");
  free(slab);
  MPI_Finalize();
}
