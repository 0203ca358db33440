/* Results that may depend on the order of messages. The argument picks one. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int rank, size;

static void add_on_arrival(int in_order) {
  double own = 0.1, in[8];
  for (int step = 0; step < 10; step++) {
    MPI_Request requests[16];
    double out = own / (3 + rank) * (rank % 2 ? 700 : -0.03);
    for (int peer = 0; peer < size; peer++) {
      MPI_Irecv(in + peer, 1, MPI_DOUBLE, peer, 0, MPI_COMM_WORLD, requests + peer);
      MPI_Isend(&out, 1, MPI_DOUBLE, peer, 0, MPI_COMM_WORLD, requests + size + peer);
    }
    for (int done = 0, peer; done < size; done++) {
      MPI_Waitany(size, requests, &peer, MPI_STATUS_IGNORE); /* ANY */
      own += in_order ? 0 : 0.001 * in[peer];
    }
    for (int peer = 0; in_order && peer < size; peer++)
      own += 0.001 * in[peer];
    MPI_Waitall(size, requests + size, MPI_STATUSES_IGNORE);
  }
  if (rank == 0)
    printf("%.17g\n", own);
}

static void length_then_data(int names_source) {
  int length = 3 * rank, data[32] = {1, 1, 1}, total = 0;
  usleep(100000 * rank);
  if (rank > 0) {
    MPI_Send(&length, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    MPI_Send(data, length, MPI_INT, 0, 0, MPI_COMM_WORLD);
  }
  for (int other = 1; rank == 0 && other < size; other++) {
    MPI_Status status;
    MPI_Recv(&length, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &status);
    int source = names_source ? status.MPI_SOURCE : MPI_ANY_SOURCE;
    MPI_Recv(data, length, MPI_INT, source, 0, MPI_COMM_WORLD, &status); /* DATA */
    printf("%d from rank %d\n", length, status.MPI_SOURCE);
    total += length;
  }
  if (rank == 0)
    printf("total %d\n", total);
}

/* Each receive is posted before any rank sends, and only the one from the left is a wildcard. */
static void ring(int has_tag) {
  double own = 1.0 + rank, in[2];
  int left = (rank + size - 1) % size, right = (rank + 1) % size, polls = 0;
  double began = MPI_Wtime();
  MPI_Barrier(MPI_COMM_WORLD);
  for (int step = 0; step < 2; step++) {
    usleep(300000 * step); /* So that no rank gets ahead by chance. */
    MPI_Request requests[4];
    int tag = has_tag ? 1 : MPI_ANY_TAG;
    MPI_Irecv(in, 1, MPI_DOUBLE, right, 0, MPI_COMM_WORLD, requests);
    MPI_Irecv(in + 1, 1, MPI_DOUBLE, MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, requests + 1); /* LEFT */
    MPI_Isend(&own, 1, MPI_DOUBLE, left, 0, MPI_COMM_WORLD, requests + 2);
    MPI_Isend(&own, 1, MPI_DOUBLE, right, 1, MPI_COMM_WORLD, requests + 3);
    for (int is_done = 0; !is_done; polls++)
      MPI_Testall(4, requests, &is_done, MPI_STATUSES_IGNORE);
    own = 0.5 * own + 0.2 * in[0] + 0.3 * in[1];
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0)
    printf("%.6f\n%d polls\n%.1f s\n", own, polls, MPI_Wtime() - began);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (strcmp(argv[1], "late") == 0)
    sleep(3);
  if (strcmp(argv[1], "ring") == 0)
    ring(argc > 2);
  else if (strcmp(argv[1], "data") != 0)
    add_on_arrival(argc > 2);
  else
    length_then_data(argc > 2);
  MPI_Finalize();
}
