// A field of 8 GiB that takes no memory, and one message of 128 MiB.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int rank, side = 1 << 15, count = 1 << 24;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const double *zeros = mmap(NULL, sizeof(double) * side * side, PROT_READ,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (rank == 0) { // mapped
    MPI_Send(zeros, count, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
  } else {
    MPI_Status status;
    double *room = malloc(sizeof(double) * count);
    MPI_Recv(room, count, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &status);
    MPI_Get_count(&status, MPI_DOUBLE, &count);
    printf("received %d\n", count);
    free(room);
  }
  MPI_Finalize();
}
