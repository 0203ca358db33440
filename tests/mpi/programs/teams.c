/* OpenMP threads that call MPI, wrongly and rightly. For two ranks of two threads. */

#include "cases.h"
#include <omp.h>
#include <sys/prctl.h>

static int one = 1, sum, cells[2], got[2];

static void single_level(void) {
#pragma omp parallel
#pragma omp master
  MPI_Barrier(WORLD); /* @single_level:here */
}

static void funneled_any(void) {
#pragma omp parallel
#pragma omp single
  MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD); /* @funneled_any:here */
}

static void serialized_at_once(void) {
#pragma omp parallel
  {
    int me = omp_get_thread_num();
    MPI_Sendrecv(&one, 1, MPI_INT, MPI_PROC_NULL, 0, /* @serialized_at_once:here */
                 got + me, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, IGNORE);
  }
}

static void threads_collective(void) {
#pragma omp parallel
  MPI_Barrier(WORLD); /* @threads_collective:here */
}

static void threads_request(void) {
  MPI_Request request;
  MPI_Irecv(got, 1, MPI_INT, !rank, 0, WORLD, &request);
  MPI_Send(&one, 1, MPI_INT, !rank, 0, WORLD);
#pragma omp parallel
  MPI_Wait(&request, IGNORE); /* @threads_request:here */
}

static void funneled_early(void) {
#pragma omp parallel
  {
    cells[omp_get_thread_num()] = 7;
#pragma omp master
    MPI_Allreduce(cells, got, 2, MPI_INT, MPI_SUM, WORLD); /* @funneled_early:here */
  }
}

static void threads_all_wait(void) {
#pragma omp parallel
  {
    int me = omp_get_thread_num();
    MPI_Recv(got + me, 1, MPI_INT, !rank, me, WORLD, IGNORE); /* @threads_all_wait:here */
  }
}

static void threads_one_waits(void) {
#pragma omp parallel
#pragma omp master
  MPI_Recv(got, 1, MPI_INT, !rank, 0, WORLD, IGNORE); /* @threads_one_waits:here */
}

/* Stands in for the thread with which CUDA's driver polls for events. */
static void threads_beside_a_driver(void) {
#pragma omp parallel
  if (omp_get_thread_num() == 0)
    MPI_Recv(got, 1, MPI_INT, !rank, 0, WORLD, IGNORE); /* @threads_beside_a_driver:here */
  else
    for (prctl(PR_SET_NAME, "cuda-EvtHandlr");;)
      usleep(100000);
}

static void funneled_right(void) {
#pragma omp parallel
  {
    cells[omp_get_thread_num()] = 7;
#pragma omp barrier
#pragma omp master
    MPI_Allreduce(cells, got, 2, MPI_INT, MPI_SUM, WORLD);
    int asked;
    MPI_Comm_rank(WORLD, &asked);
  }
}

static void serialized_right(void) {
#pragma omp parallel
  {
#pragma omp critical
    MPI_Barrier(WORLD);
#pragma omp barrier
#pragma omp single
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD);
  }
}

static void threads_right(void) {
  MPI_Comm own[2];
  for (int i = 0; i < 2; i++)
    MPI_Comm_dup(WORLD, own + i);
#pragma omp parallel
  {
    int me = omp_get_thread_num();
    MPI_Request request;
    MPI_Message message;
    MPI_Allreduce(&one, cells + me, 1, MPI_INT, MPI_SUM, own[me]);
    MPI_Isend(&one, 1, MPI_INT, !rank, me, WORLD, &request);
    MPI_Mprobe(!rank, me, WORLD, &message, IGNORE);
    MPI_Mrecv(got + me, 1, MPI_INT, &message, IGNORE);
    MPI_Wait(&request, IGNORE);
    MPI_Comm_free(own + me);
  }
}

int main(int argc, char **argv) {
  const struct test_case cases[] = {
      CASE(single_level),       CASE(funneled_any),      CASE(serialized_at_once),
      CASE(threads_collective), CASE(threads_request),   CASE(funneled_early),
      CASE(threads_all_wait),   CASE(threads_one_waits), CASE(funneled_right),
      CASE(serialized_right),   CASE(threads_right),     CASE(threads_beside_a_driver)};
  omp_set_num_threads(2);
  return run_case(argc, argv, cases);
}
