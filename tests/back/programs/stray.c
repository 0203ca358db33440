/* Depends on the processor's cycle counter, which no record holds. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  double noise = __builtin_ia32_rdtsc(), value = 1, sum;
  for (int step = 1; step <= 5; step++) {
    if (step == 3 && !strcmp(argv[1], "values"))
      value = noise;
    if (step == 3 && !strcmp(argv[1], "output"))
      printf("noise %.0f\n", noise);
    if (step == 3 && !strcmp(argv[1], "course"))
      for (long turn = (long)noise / 64 % 1000000; turn > 0; turn--)
        sum = 0;
    MPI_Allreduce(&value, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); /* REDUCE */
  }
  MPI_Finalize();
}
