/* Buffers, handles, polls and files, wrong and right. For two ranks. */

#include "cases.h"

static int out[4] = {1, 2, 3, 4}, in[4];

static void short_block(void) {
  double *block = calloc(8, sizeof *block);
  if (rank == 0)
    MPI_Send(block, 1, MPI_DOUBLE, 1, 0, WORLD);
  else
    MPI_Recv(block, 64, MPI_DOUBLE, 0, 0, WORLD, IGNORE); /* @short_block:here */
  free(block);
}

static void touched(void) {
  MPI_Request request;
  MPI_Irecv(in, 2, MPI_INT, !rank, 0, WORLD, &request); /* @touched:other */
  MPI_Send(out, 2, MPI_INT, !rank, 0, WORLD);
  out[3] = in[1] + 1; /* @touched:here */
  MPI_Wait(&request, IGNORE);
}

static void parts_overlap(void) {
  int counts[] = {2, 2}, starts[] = {0, 1};
  MPI_Allgatherv(out, 2, MPI_INT, in, counts, starts, MPI_INT, WORLD); /* @parts_overlap:here */
}

static void parts_overrun(void) {
  int counts[] = {1, 0}, starts[] = {0, 0}, few[2], far[] = {2, 0};
  MPI_Gatherv(out, !rank, MPI_INT, few, counts, /* @parts_overrun:here */
              rank ? starts : far, MPI_INT, 0, WORLD);
}

static void neighbours(void) {
  MPI_Comm ring;
  int periodic = 1;
  float wrong[2];
  MPI_Cart_create(WORLD, 1, &size, &periodic, 0, &ring);
  MPI_Neighbor_allgather(out, 1, MPI_INT, wrong, 1, MPI_INT, ring); /* @neighbours:here */
  MPI_Comm_free(&ring);
}

static void make_types(int are_freed) {
  for (int step = 0; step < 100; step++) {
    MPI_Datatype pair;
    MPI_Type_contiguous(2, MPI_INT, &pair); /* @types:here */
    if (are_freed)
      MPI_Type_free(&pair);
  }
}

static void types(void) { make_types(0); }

static void polls(void) {
  MPI_Request request;
  MPI_Irecv(in, 1, MPI_INT, !rank, 0, WORLD, &request);
  for (int done = 0; !done;)
    MPI_Test(&request, &done, IGNORE); /* @polls:here */
}

/* It looks the same until it gives up. */
static void patient(void) {
  for (int found = 0; !found && access("go", F_OK);)
    MPI_Iprobe(!rank, 0, WORLD, &found, IGNORE);
}

static void write_file(int is_skipped) {
  MPI_File file;
  MPI_File_open(WORLD, "dump", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
  if (!is_skipped)
    MPI_File_set_size(file, 16); /* @file */
  MPI_Barrier(WORLD);
  MPI_File_close(&file);
}

static void file(void) { write_file(rank == 1); }

/* Under --strict, a barrier of Haloscope's own begins the broadcast. */
static void unpaired(void) {
  if (rank == 0)
    MPI_Barrier(WORLD);
  else
    MPI_Bcast(out, 1, MPI_INT, 1, WORLD);
  puts("passed");
}

static void right(void) {
  MPI_Request request;
  MPI_Irecv(in, 2, MPI_INT, !rank, 0, WORLD, &request);
  in[2] = in[3] + 1;
  MPI_Send(out, 2, MPI_INT, !rank, 0, WORLD);
  MPI_Wait(&request, IGNORE);
  int counts[] = {3, 1}, starts[] = {1, 0};
  MPI_Allgatherv(out, counts[rank], MPI_INT, in, counts, starts, MPI_INT, WORLD);
  make_types(1);
  write_file(0);
}

int main(int argc, char **argv) {
  const struct test_case cases[] = {CASE(short_block),   CASE(touched),    CASE(parts_overlap),
                                    CASE(parts_overrun), CASE(neighbours), CASE(types),
                                    CASE(polls),         CASE(patient),    CASE(file),
                                    CASE(unpaired),      CASE(right)};
  return run_case(argc, argv, cases);
}
