/* One-sided communication, wrong and right. For two ranks. */

#include "cases.h"

static int *mine, one = 1, got;
static MPI_Win win;

static void open_window(void) {
  mine = calloc(4, sizeof *mine);
  MPI_Win_create(mine, 4 * sizeof *mine, sizeof *mine, MPI_INFO_NULL, WORLD, &win); /* @made */
}

static void close_window(void) {
  MPI_Win_free(&win);
  free(mine);
}

static void no_epoch(void) {
  open_window();
  MPI_Put(&one, 1, MPI_INT, !rank, 0, 1, MPI_INT, win); /* @no_epoch:here */
  close_window();
}

static void beyond(void) {
  open_window();
  MPI_Win_fence(0, win);
  MPI_Put(&one, 1, MPI_INT, !rank, 4, 1, MPI_INT, win); /* @beyond:here */
  MPI_Win_fence(0, win);
  close_window();
}

static void both_put(void) {
  open_window();
  MPI_Win_fence(0, win);
  MPI_Put(&rank, 1, MPI_INT, 0, 2, 1, MPI_INT, win); /* @both_put:here */
  MPI_Win_fence(0, win);
  close_window();
}

static void local_store(void) {
  open_window();
  MPI_Win_fence(0, win);
  if (rank == 0)
    MPI_Get(&got, 1, MPI_INT, 1, 1, 1, MPI_INT, win); /* @local_store:other */
  else
    mine[1] = 5; /* @local_store:here */
  MPI_Win_fence(0, win);
  close_window();
}

static void wrong_flush(void) {
  open_window();
  MPI_Win_lock_all(0, win);
  MPI_Put(&one, 1, MPI_INT, !rank, 0, 1, MPI_INT, win); /* @wrong_flush:here */
  MPI_Win_flush(rank, win);
  one++;
  MPI_Win_unlock_all(win); /* @wrong_flush:other */
  close_window();
}

static void early_read(void) {
  open_window();
  MPI_Win_fence(0, win);
  MPI_Get(&got, 1, MPI_INT, !rank, 0, 1, MPI_INT, win); /* @early_read:other */
  one = got + 1;                                        /* @early_read:here */
  MPI_Win_fence(0, win);
  close_window();
}

static void freed_in_use(void) {
  open_window();
  free(mine);
  MPI_Win_fence(0, win);
  MPI_Win_free(&win);
}

static void freed_first(void) {
  open_window();
  free(mine);
  MPI_Win_free(&win);
}

static void fences(void) {
  MPI_Win_fence(0, win);
  MPI_Accumulate(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, win);
  MPI_Put(&rank, 1, MPI_INT, 0, 1 + rank, 1, MPI_INT, win);
  mine[3] = 1;
  MPI_Win_fence(0, win);
  mine[1]++;
  MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
}

static void locks(void) {
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
  MPI_Put(&rank, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
  MPI_Win_unlock(0, win);
  MPI_Barrier(WORLD);
  MPI_Win_lock_all(0, win);
  for (int step = 0; step < 3; step++) {
    MPI_Put(&step, 1, MPI_INT, !rank, 1, 1, MPI_INT, win);
    MPI_Win_flush(!rank, win);
    MPI_Barrier(WORLD);
    MPI_Win_sync(win);
    got += mine[1];
    MPI_Barrier(WORLD);
  }
  MPI_Request request;
  MPI_Rget_accumulate(&one, 1, MPI_INT, &got, 1, MPI_INT, !rank, 2, 1, MPI_INT, MPI_SUM, win,
                      &request);
  MPI_Wait(&request, IGNORE);
  MPI_Get(&got, 1, MPI_INT, !rank, 2, 1, MPI_INT, win);
  MPI_Win_unlock_all(win);
  MPI_Barrier(WORLD);
}

static void exposures(void) {
  MPI_Group all, other;
  MPI_Comm_group(WORLD, &all);
  MPI_Group_excl(all, 1, &rank, &other);
  for (int step = 0; step < 3; step++) {
    mine[0] = -1;
    MPI_Win_post(other, 0, win);
    MPI_Win_start(other, 0, win);
    MPI_Put(&step, 1, MPI_INT, !rank, 0, 1, MPI_INT, win);
    MPI_Win_complete(win);
    MPI_Win_wait(win);
  }
}

static void right(void) {
  open_window();
  fences();
  locks();
  exposures();
  close_window();
}

int main(int argc, char **argv) {
  const struct test_case cases[] = {CASE(no_epoch),     CASE(beyond),      CASE(both_put),
                                    CASE(local_store),  CASE(wrong_flush), CASE(early_read),
                                    CASE(freed_in_use), CASE(freed_first), CASE(right)};
  return run_case(argc, argv, cases);
}
