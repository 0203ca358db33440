/* Correct code that looks like bugs. It checks its own results, and runs on two ranks. */

#include "cases.h"
#include <assert.h>
#include <stddef.h>

#define PEER (1 - rank)

/* The columns' bytes interleave, but never meet. */
static void interleaved_columns(void) {
  double grid[6][4] = {0};
  MPI_Datatype column;
  MPI_Request requests[2];
  MPI_Type_vector(6, 1, 4, MPI_DOUBLE, &column);
  MPI_Type_commit(&column);
  grid[5][1] = rank + 1;
  MPI_Irecv(&grid[0][0], 1, column, PEER, 0, WORLD, &requests[0]);
  MPI_Isend(&grid[0][1], 1, column, PEER, 0, WORLD, &requests[1]);
  grid[2][2] = 7;
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  MPI_Type_free(&column);
  assert(grid[5][0] == PEER + 1);
}

static void waits_out_of_order(void) {
  int whole = 1, got_whole;
  double real = 2, got_real;
  MPI_Request first, second;
  MPI_Irecv(&got_whole, 1, MPI_INT, PEER, 0, WORLD, &first);
  MPI_Irecv(&got_real, 1, MPI_DOUBLE, PEER, 0, WORLD, &second);
  MPI_Send(&whole, 1, MPI_INT, PEER, 0, WORLD);
  MPI_Send(&real, 1, MPI_DOUBLE, PEER, 0, WORLD);
  MPI_Wait(&second, IGNORE);
  MPI_Wait(&first, IGNORE);
  assert(got_whole == 1 && got_real == 2);
}

/* Small sends share one request handle, and these copies hide which is which. */
static void reuse_after_wait(void) {
  int data[2] = {1, 2}, got[2];
  MPI_Request made, sends[2], receives[2];
  for (int i = 0; i < 2; i++) {
    MPI_Irecv(&got[i], 1, MPI_INT, PEER, i, WORLD, &receives[i]);
    MPI_Isend(&data[i], 1, MPI_INT, PEER, i, WORLD, &made);
    sends[i] = made;
  }
  MPI_Wait(&sends[1], IGNORE);
  data[1] = 0;
  MPI_Wait(&sends[0], IGNORE);
  MPI_Waitall(2, receives, MPI_STATUSES_IGNORE);
  assert(got[1] == 2);
}

/* One datatype spans two variables; the receiver has another layout, and room to spare. */
static void other_layout(void) {
  int count = 3;
  double weight = 0.5;
  struct item {
    int count;
    double weight;
  } items[4];
  MPI_Aint apart[] = {0, (char *)&weight - (char *)&count};
  MPI_Aint together[] = {0, offsetof(struct item, weight)};
  MPI_Datatype loose, packed, parts[] = {MPI_INT, MPI_DOUBLE};
  MPI_Type_create_struct(2, (int[]){1, 1}, apart, parts, &loose);
  MPI_Type_create_struct(2, (int[]){1, 1}, together, parts, &packed);
  MPI_Type_commit(&loose);
  MPI_Type_commit(&packed);
  MPI_Sendrecv(&count, 1, loose, PEER, 0, items, 4, packed, PEER, 0, WORLD, IGNORE);
  assert(items[0].weight == 0.5);
}

static void cancelled_and_null(void) {
  int unused, cancelled;
  MPI_Status status;
  MPI_Request request;
  MPI_Irecv(&unused, 1, MPI_INT, MPI_ANY_SOURCE, 99, WORLD, &request);
  MPI_Cancel(&request);
  MPI_Wait(&request, &status);
  MPI_Test_cancelled(&status, &cancelled);
  MPI_Sendrecv(&unused, 1, MPI_INT, MPI_PROC_NULL, 0, &unused, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD,
               IGNORE);
  MPI_Bcast(NULL, 0, MPI_INT, 0, WORLD);
  assert(cancelled);
}

static void only_the_root_has_room(void) {
  int all[2] = {rank, rank};
  MPI_Gather(rank ? all : MPI_IN_PLACE, 1, MPI_INT, rank ? NULL : all, rank ? -1 : 1,
             rank ? MPI_DATATYPE_NULL : MPI_INT, 0, WORLD);
  assert(all[1] == 1);
}

static void large_counts(void) {
#if MPI_VERSION >= 4
  int sent[2] = {rank, rank}, got[4];
  MPI_Datatype pair;
  MPI_Type_contiguous_c(2, MPI_INT, &pair);
  MPI_Type_commit(&pair);
  MPI_Sendrecv_c(sent, 1, pair, PEER, 0, got, 2, MPI_INT, PEER, 0, WORLD, IGNORE);
  MPI_Allgatherv_c(sent, 2, MPI_INT, got, (MPI_Count[]){2, 2}, (MPI_Aint[]){0, 2}, MPI_INT, WORLD);
  assert(got[3] == 1);
#endif
}

/* Each communicator gets the handle of the one before, and its messages another datatype. */
static void short_lived_communicators(void) {
  for (int turn = 0; turn < 6; turn++) {
    char data[8] = {0};
    MPI_Comm copy;
    MPI_Comm_split(WORLD, 0, turn % 2 ? -rank : rank, &copy);
    int peer = turn % 2 ? rank : PEER;
    MPI_Sendrecv_replace(data, 1, turn % 2 ? MPI_INT : MPI_FLOAT, peer, 0, peer, 0, copy, IGNORE);
    MPI_Comm_free(&copy);
  }
}

static void own_error_handler(void) {
  MPI_Errhandler before;
  MPI_Comm_get_errhandler(WORLD, &before);
  assert(before == MPI_ERRORS_ARE_FATAL);
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(WORLD, before);
  MPI_Errhandler_free(&before);
}

/* Runs inside MPI_Finalize, late enough for the peer to be seen waiting. */
static int last_word(MPI_Comm comm, int key, void *value, void *extra) {
  usleep(600000);
  return MPI_Send(&rank, 1, MPI_INT, 1, 0, WORLD);
}

static void send_while_finalizing(void) {
  int key, word;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, last_word, &key, NULL);
  if (rank == 0)
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
  else
    MPI_Recv(&word, 1, MPI_INT, 0, 0, WORLD, IGNORE);
}

static void all(void) {
  interleaved_columns();
  waits_out_of_order();
  reuse_after_wait();
  other_layout();
  cancelled_and_null();
  only_the_root_has_room();
  large_counts();
  short_lived_communicators();
  own_error_handler();
  send_while_finalizing();
}

int main(int argc, char **argv) { return run_case(argc, argv, &(struct test_case)CASE(all)); }
