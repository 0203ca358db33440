#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
#ifdef __OPTIMIZE__
  printf("optimised ");
#endif
  printf("level %d\n", LEVEL);
  MPI_Finalize();
  return 0;
}
