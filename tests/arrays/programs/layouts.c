// One field, 10 * y + x, kept in ways that a guess gets wrong. All its ghosts are right.
#include <mpi.h>
#include <stdlib.h>

enum { N = 4, PITCH = 8 };

int main(void) {
  int rank;
  MPI_Init(0, 0);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  int bottom = rank * N;
  double *plain = calloc((N + 2) * (N + 2), sizeof(double));
  double *padded = calloc(PITCH * (N + 2), sizeof(double));
  double *starts[N + 2], **rows = starts + 1, line[3] = {7, 8, 9};
  for (int y = -1; y <= N; y++) {
    rows[y] = plain + (y + 1) * (N + 2) + 1;
    for (int x = -1; x <= N; x++)
      rows[y][x] = padded[(y + 1) * PITCH + x + 1] = 10 * (bottom + y) + x;
  }
  MPI_Finalize(); // filled
}
