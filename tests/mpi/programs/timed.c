/* What the benchmarks time. Each case runs on two ranks, and prints its seconds. */

#include "cases.h"
#include <time.h>

static void ping_pong(void) {
  const int rounds = 300000;
  double token = 0, start = 0;
  for (int round = -1000; round < rounds; round++) {
    if (round == 0)
      start = MPI_Wtime();
    if (rank == 0)
      MPI_Send(&token, 1, MPI_DOUBLE, 1, 0, WORLD);
    MPI_Recv(&token, 1, MPI_DOUBLE, 1 - rank, 0, WORLD, IGNORE);
    if (rank == 1)
      MPI_Send(&token, 1, MPI_DOUBLE, 0, 0, WORLD);
  }
  if (rank == 0)
    printf("seconds %f\n", MPI_Wtime() - start);
}

enum { SIDE = 512 };

/* Jacobi on a periodic strip, with a residual at each step. */
static void halo_exchange(void) {
  double(*old)[SIDE] = calloc(SIDE + 2, sizeof *old), (*new)[SIDE] = calloc(SIDE + 2, sizeof *new);
  double start = MPI_Wtime();
  for (int step = 0; step < 3000; step++) {
    MPI_Request requests[4];
    MPI_Irecv(old[0], SIDE, MPI_DOUBLE, 1 - rank, 0, WORLD, &requests[0]);
    MPI_Irecv(old[SIDE + 1], SIDE, MPI_DOUBLE, 1 - rank, 1, WORLD, &requests[1]);
    MPI_Isend(old[SIDE], SIDE, MPI_DOUBLE, 1 - rank, 0, WORLD, &requests[2]);
    MPI_Isend(old[1], SIDE, MPI_DOUBLE, 1 - rank, 1, WORLD, &requests[3]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    double residual = 0;
    for (int j = 1; j <= SIDE; j++)
      for (int i = 1; i < SIDE - 1; i++) {
        new[j][i] = (old[j - 1][i] + old[j + 1][i] + old[j][i - 1] + old[j][i + 1] + 1) / 4;
        residual += new[j][i] - old[j][i];
      }
    MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    double(*swap)[SIDE] = old;
    old = new;
    new = swap;
  }
  if (rank == 0)
    printf("seconds %f\n", MPI_Wtime() - start);
}

/* Prints the time of day at which the last rank blocks. */
static void late_deadlock(void) {
  struct timespec now;
  if (rank == 0) {
    usleep(500000);
    clock_gettime(CLOCK_REALTIME, &now);
    printf("seconds %f\n", now.tv_sec + now.tv_nsec * 1e-9);
    fflush(stdout);
  }
  MPI_Recv(&now, 1, MPI_BYTE, 1 - rank, 0, WORLD, IGNORE);
}

int main(int argc, char **argv) {
  const struct test_case cases[] = {CASE(ping_pong), CASE(halo_exchange), CASE(late_deadlock)};
  return run_case(argc, argv, cases);
}
