/* Programs with an MPI bug that is no deadlock. Each runs on two ranks. */

#include "cases.h"

static int ints[8], more[8];
static double doubles[8];

static void wrong_type(void) {
  if (rank == 0)
    MPI_Send(ints, 2, MPI_INT, 1, 0, WORLD); /* @wrong_type:other */
  else
    MPI_Recv(doubles, 2, MPI_DOUBLE, MPI_ANY_SOURCE, 0, WORLD, IGNORE); /* @wrong_type:here */
}

static void too_long(void) {
  if (rank == 0)
    MPI_Send(ints, 8, MPI_INT, 1, 0, WORLD); /* @too_long:other */
  else
    MPI_Recv(ints, 4, MPI_INT, 0, 0, WORLD, IGNORE); /* @too_long:here */
}

/* Enough different messages to fill the record several times over before the bad one. */
static void late_mismatch(void) {
  for (int step = 0; step < 40000; step++)
    if (rank == 0)
      MPI_Send(ints, 1, MPI_INT, 1, step % 30000, WORLD);
    else
      MPI_Recv(ints, 1, MPI_INT, 0, step % 30000, WORLD, IGNORE);
  float real;
  if (rank == 0)
    MPI_Send(ints, 1, MPI_INT, 1, 0, WORLD); /* @late_mismatch:other */
  else
    MPI_Recv(&real, 1, MPI_FLOAT, 0, 0, WORLD, IGNORE); /* @late_mismatch:here */
}

/* A freed datatype's handle comes back with another meaning, so the calls only look alike. */
static void reused_handle(void) {
  for (int step = 0; step < 3; step++) {
    MPI_Datatype type;
    MPI_Type_contiguous(rank == 0 && step == 2 ? 3 : 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    if (rank == 0)
      MPI_Send(ints, 1, type, 1, 0, WORLD); /* @reused_handle:other */
    else
      MPI_Recv(ints, 1, type, 0, 0, WORLD, IGNORE); /* @reused_handle:here */
    MPI_Type_free(&type);
  }
}

static void wrong_operator(void) {
  if (rank == 0)
    MPI_Allreduce(ints, more, 1, MPI_INT, MPI_SUM, WORLD); /* @wrong_operator:other */
  else
    MPI_Allreduce(ints, more, 1, MPI_INT, MPI_MAX, WORLD); /* @wrong_operator:here */
}

static void wrong_root(void) { MPI_Bcast(ints, 1, MPI_INT, rank, WORLD); /* @wrong_root:here */ }

static void wrong_call(void) {
  if (rank == 0)
    MPI_Bcast(ints, 1, MPI_INT, 0, WORLD); /* @wrong_call:other */
  else
    MPI_Reduce(ints, more, 1, MPI_INT, MPI_SUM, 0, WORLD); /* @wrong_call:here */
}

static void wrong_share(void) {
  int counts[] = {1, 3}, offsets[] = {0, 1};
  MPI_Gatherv(ints, 1, MPI_INT, more, counts, offsets, MPI_INT, 0, WORLD); /* @wrong_share:here */
}

static void lone_broadcast(void) {
  if (rank == 0)
    MPI_Bcast(ints, 1, MPI_INT, 0, WORLD); /* @lone_broadcast:here */
}

static void no_such_rank(void) {
  MPI_Send(ints, 1, MPI_INT, rank + 1, 0, WORLD); /* @no_such_rank:here */
}

static void uncommitted(void) {
  MPI_Datatype pair;
  MPI_Type_contiguous(2, MPI_INT, &pair);
  MPI_Bcast(ints, 1, pair, 0, WORLD); /* @uncommitted:here */
}

static void wrong_base(void) {
  MPI_Aint address, offsets[2] = {0};
  MPI_Datatype pair;
  MPI_Get_address(ints, &address);
  offsets[1] = sizeof(int) - address;
  MPI_Type_create_hindexed_block(2, 1, offsets, MPI_INT, &pair);
  MPI_Type_commit(&pair);
  MPI_Bcast(ints, 1, pair, 0, WORLD); /* @wrong_base:here */
}

static void unmodelled_call(void) {
  int coordinates[2];
  MPI_Cart_coords(WORLD, 0, 2, coordinates); /* @unmodelled_call:here */
}

static void short_array(void) {
  int three[3];
  if (rank == 0)
    MPI_Send(ints, 2, MPI_INT, 1, 0, WORLD);
  else
    MPI_Recv(three, 4, MPI_INT, 0, 0, WORLD, IGNORE); /* @short_array:here */
}

static void misdescribed(void) {
  MPI_Bcast(doubles, 8, MPI_FLOAT, 0, WORLD); /* @misdescribed:here */
}

static void changed(void) {
  MPI_Request requests[2];
  MPI_Isend(more, 8, MPI_INT, 1 - rank, 0, WORLD, &requests[0]);
  MPI_Isend(ints, 8, MPI_INT, 1 - rank, 0, WORLD, &requests[1]); /* @changed:here */
  ints[5]++;
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE); /* @changed:other */
  MPI_Recv(ints, 8, MPI_INT, 1 - rank, 0, WORLD, IGNORE);
  MPI_Recv(ints, 8, MPI_INT, 1 - rank, 0, WORLD, IGNORE);
}

static void overlapped(void) {
  MPI_Request requests[2];
  MPI_Irecv(ints, 4, MPI_INT, 1 - rank, 0, WORLD, &requests[0]);     /* @overlapped:other */
  MPI_Irecv(ints + 3, 4, MPI_INT, 1 - rank, 0, WORLD, &requests[1]); /* @overlapped:here */
  MPI_Send(more, 4, MPI_INT, 1 - rank, 0, WORLD);
  MPI_Send(more, 4, MPI_INT, 1 - rank, 0, WORLD);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void lost_request(void) {
  MPI_Request request;
  MPI_Isend(ints, 1, MPI_INT, 1 - rank, 0, WORLD, &request); /* @lost_request:here */
  MPI_Recv(more, 1, MPI_INT, 1 - rank, 0, WORLD, IGNORE);
}

static void unreceived(void) {
  if (rank == 0)
    MPI_Send(ints, 1, MPI_INT, 1, 3, WORLD); /* @unreceived:here */
}

static void no_finalize(void) { exit(0); }

int main(int argc, char **argv) {
  const struct test_case cases[] = {
      CASE(wrong_type),     CASE(too_long),     CASE(late_mismatch), CASE(reused_handle),
      CASE(wrong_operator), CASE(wrong_root),   CASE(wrong_call),    CASE(wrong_share),
      CASE(lone_broadcast), CASE(no_such_rank), CASE(uncommitted),   CASE(unmodelled_call),
      CASE(short_array),    CASE(misdescribed), CASE(changed),       CASE(overlapped),
      CASE(lost_request),   CASE(unreceived),   CASE(no_finalize),   CASE(wrong_base),
  };
  return run_case(argc, argv, cases);
}
