/* A flat field on a 2 x 2 torus of ranks, behind a bare pointer. -DSLIP=1 packs the wrong column.
 */
#include <mpi.h>
#include <stdlib.h>

#ifndef SLIP
#define SLIP 0
#endif

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  int nx = rank % 2 ? 11 : 10, ny = 12, pitch = nx + 2, beside = rank ^ 1, beyond = rank ^ 2;
  double *u = malloc(pitch * (ny + 2) * sizeof *u), *heat = malloc(pitch * (ny + 2) * sizeof *u);
  double column[12];
  for (int i = 0; i < pitch * (ny + 2); i++)
    u[i] = heat[i] = 1;
  MPI_Datatype strided;
  MPI_Type_vector(ny, 1, pitch, MPI_DOUBLE, &strided);
  MPI_Type_commit(&strided);
  for (int step = 0; step < 3; step++) {
    for (int j = 0; j < ny; j++)
      column[j] = u[(j + 1) * pitch + 1 + SLIP]; /* pack west */
    MPI_Sendrecv(column, ny, MPI_DOUBLE, beside, 0, &u[pitch + nx + 1], 1, strided, beside, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(&u[pitch + nx], 1, strided, beside, 1, &u[pitch], 1, strided, beside, 1,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(&u[pitch], pitch, MPI_DOUBLE, beyond, 2, &u[(ny + 1) * pitch], pitch, MPI_DOUBLE,
                 beyond, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(&u[ny * pitch], pitch, MPI_DOUBLE, beyond, 3, u, pitch, MPI_DOUBLE, beyond, 3,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    heat[pitch + 1] += u[pitch]; /* exchanged */
  }
  MPI_Type_free(&strided);
  MPI_Finalize();
}
