/* Programs that deadlock, and some that only wait. */

#include "cases.h"
#include <pthread.h>

static int value, other;

static void wrong_tag(void) {
  if (rank == 2)
    MPI_Send(&value, 1, MPI_INT, 3, 71, WORLD); /* @wrong_tag:other */
  if (rank == 3)
    MPI_Recv(&value, 1, MPI_INT, 2, 17, WORLD, IGNORE); /* @wrong_tag:here */
  MPI_Barrier(WORLD);
}

static void wrong_comm(void) {
  MPI_Comm copy;
  MPI_Comm_dup(WORLD, &copy);
  if (rank == 0)
    MPI_Send(&value, 1, MPI_INT, 1, 5, copy); /* @wrong_comm:other */
  else
    MPI_Recv(&value, 1, MPI_INT, 0, 5, WORLD, IGNORE); /* @wrong_comm:here */
}

static void wrong_peer(void) {
  if (rank == 0)
    MPI_Send(&value, 1, MPI_INT, 2, 5, WORLD); /* @wrong_peer:other */
  if (rank == 1)
    MPI_Recv(&value, 1, MPI_INT, 0, 5, WORLD, IGNORE); /* @wrong_peer:here */
  MPI_Barrier(WORLD);
}

static void ring(void) {
  MPI_Recv(&value, 1, MPI_INT, (rank + 1) % size, 0, WORLD, IGNORE); /* @ring:here */
  MPI_Send(&value, 1, MPI_INT, (rank + size - 1) % size, 0, WORLD);
}

static void long_sends(void) {
  int *data = calloc(LONG_MESSAGE, sizeof(int));
  MPI_Send(data, LONG_MESSAGE, MPI_INT, 1 - rank, 0, WORLD); /* @long_sends:here */
  MPI_Recv(data, LONG_MESSAGE, MPI_INT, 1 - rank, 0, WORLD, IGNORE);
}

static void one_too_few(void) {
  int values[3];
  MPI_Request requests[3];
  if (rank == 0) {
    for (int i = 0; i < 3; i++)
      MPI_Irecv(&values[i], 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &requests[i]);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE); /* @one_too_few:here */
  } else {
    MPI_Send(&value, 1, MPI_INT, 0, 0, WORLD);
  }
}

static void wait_any(void) {
  int index;
  MPI_Request requests[3] = {MPI_REQUEST_NULL};
  MPI_Irecv(&value, 1, MPI_INT, 1 - rank, 1, WORLD, &requests[1]); /* @wait_any:other */
  MPI_Irecv(&other, 1, MPI_INT, 1 - rank, 2, WORLD, &requests[2]);
  MPI_Waitany(3, requests, &index, IGNORE); /* @wait_any:here */
}

static void persistent(void) {
  MPI_Request request;
  if (rank == 0)
    MPI_Send_init(&value, 1, MPI_INT, 1, 0, WORLD, &request);
  else
    MPI_Recv_init(&value, 1, MPI_INT, 0, 0, WORLD, &request);
  for (int step = 0; step < 3 + rank; step++) {
    MPI_Start(&request);
    MPI_Wait(&request, IGNORE); /* @persistent:here */
  }
  MPI_Request_free(&request);
}

/* The calls repeat exactly, until the sender stops one short. */
static void repeated(void) {
  for (int step = 0; step < 100 + rank; step++)
    if (rank == 0)
      MPI_Ssend(&value, 1, MPI_INT, 1, 0, WORLD);
    else
      MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, IGNORE); /* @repeated:here */
}

static void probe(void) {
  MPI_Message message;
  if (rank == 0)
    MPI_Send(&value, 1, MPI_INT, 1, 4, WORLD);
  if (rank == 1) {
    MPI_Mprobe(0, 4, WORLD, &message, IGNORE);
    MPI_Probe(0, MPI_ANY_TAG, WORLD, IGNORE); /* @probe:here */
  }
}

static void skipped_collective(void) {
  if (rank != 1)
    MPI_Allreduce(&value, &other, 1, MPI_INT, MPI_SUM, WORLD); /* @skipped_collective:here */
}

static void crossed_barriers(void) {
  MPI_Comm copy;
  MPI_Request request;
  MPI_Comm_dup(WORLD, &copy);
  MPI_Ibarrier(rank ? WORLD : copy, &request);
  MPI_Wait(&request, IGNORE); /* @crossed_barriers:here */
}

/* Ranks are reversed within each half, so that a rank of a communicator is not the world's. */
static void between_groups(void) {
  MPI_Comm half, bridge;
  MPI_Comm_split(WORLD, rank / 2, -rank, &half);
  MPI_Intercomm_create(half, 0, WORLD, rank < 2 ? 3 : 1, 9, &bridge);
  if (rank % 2 == 0)
    MPI_Recv(&value, 1, MPI_INT, 1, 0, bridge, IGNORE); /* @between_groups:here */
  MPI_Barrier(WORLD);
}

static MPI_Win window(void) {
  int *base;
  MPI_Win made;
  MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &base, &made);
  return made;
}

static void fence(void) {
  MPI_Win shared = window();
  if (rank == 0)
    MPI_Win_fence(0, shared);
  else
    MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, IGNORE); /* @fence:here */
}

static void exposure(void) {
  MPI_Win shared = window();
  MPI_Group all, peer;
  MPI_Comm_group(WORLD, &all);
  MPI_Group_excl(all, 1, &rank, &peer);
  MPI_Win_post(peer, 0, shared);
  MPI_Win_wait(shared); /* @exposure:here */
}

static void held_lock(void) {
  MPI_Win shared = window();
  if (rank == 0) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, shared);
    MPI_Barrier(WORLD);
    MPI_Recv(&value, 1, MPI_INT, 1, 0, WORLD, IGNORE); /* @held_lock:here */
  } else {
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, shared);
    MPI_Put(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, shared);
    MPI_Win_unlock(0, shared);
  }
}

/* As if `main` returned, which leaves no stack to show. */
static void peer_exits(void) {
  is_finalized = rank != 0;
  if (rank == 0)
    return;
  MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, IGNORE); /* @peer_exits:here */
}

/* After the error there is no telling which messages arrived. */
static void failed_call(void) {
  /* Since MPI 4, an error in a call with no communicator goes to this one. */
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  MPI_Request requests[2];
  MPI_Irecv(&value, 0, MPI_INT, 1 - rank, 0, WORLD, &requests[0]);
  MPI_Isend(&other, 1, MPI_INT, 1 - rank, 0, WORLD, &requests[1]);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void beside_a_sleeper(void) {
  if (rank == 2)
    sleep(600);
  MPI_Recv(&value, 1, MPI_INT, 1 - rank, 0, WORLD, IGNORE); /* @beside_a_sleeper:here */
}

/* These three finish only because MPI buffers. */

static void short_sends(void) {
  MPI_Send(&value, 1, MPI_INT, 1 - rank, 0, WORLD); /* @short_sends:here */
  MPI_Recv(&other, 1, MPI_INT, 1 - rank, 0, WORLD, IGNORE);
}

static void early_root(void) {
  if (rank == 1)
    MPI_Recv(&other, 1, MPI_INT, 0, 0, WORLD, IGNORE); /* @early_root:here */
  MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);
  if (rank == 0)
    MPI_Send(&other, 1, MPI_INT, 1, 0, WORLD);
}

static void early_request(void) {
  MPI_Request request;
  if (rank == 1)
    MPI_Recv(&other, 1, MPI_INT, 0, 0, WORLD, IGNORE); /* @early_request:here */
  MPI_Ibcast(&value, 1, MPI_INT, 0, WORLD, &request);
  MPI_Wait(&request, IGNORE);
  if (rank == 0)
    MPI_Send(&other, 1, MPI_INT, 1, 0, WORLD);
}

/* These wait until the file "go" appears, and are not deadlocked. */

static void *send_when_told(void *unused) {
  while (access("go", F_OK))
    usleep(10000);
  MPI_Send(&other, 1, MPI_INT, 1 - rank, 0, WORLD);
  return unused;
}

static void slow_peer(void) {
  if (rank == 0)
    send_when_told(NULL);
  if (rank == 1)
    MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, IGNORE); /* @slow_peer:here */
  MPI_Barrier(WORLD);
}

static void polling(void) {
  int done = 0;
  MPI_Request request;
  MPI_Irecv(&value, 1, MPI_INT, 1 - rank, 0, WORLD, &request);
  while (access("go", F_OK) && !usleep(1000))
    MPI_Test(&request, &done, IGNORE); /* @polling:here */
  send_when_told(NULL);
  MPI_Wait(&request, IGNORE);
}

static void threads(void) {
  pthread_t sender;
  pthread_create(&sender, NULL, send_when_told, NULL);
  MPI_Recv(&value, 1, MPI_INT, 1 - rank, 0, WORLD, IGNORE); /* @threads:here */
  pthread_join(sender, NULL);
}

static void threads_allowed(void) { ring(); }

int main(int argc, char **argv) {
  const struct test_case cases[] = {
      CASE(wrong_tag),
      CASE(wrong_comm),
      CASE(wrong_peer),
      CASE(ring),
      CASE(long_sends),
      CASE(one_too_few),
      CASE(wait_any),
      CASE(persistent),
      CASE(repeated),
      CASE(probe),
      CASE(peer_exits),
      CASE(failed_call),
      CASE(skipped_collective),
      CASE(crossed_barriers),
      CASE(between_groups),
      CASE(fence),
      CASE(exposure),
      CASE(held_lock),
      CASE(beside_a_sleeper),
      CASE(short_sends),
      CASE(early_root),
      CASE(early_request),
      CASE(slow_peer),
      CASE(polling),
      CASE(threads),
      CASE(threads_allowed),
  };
  return run_case(argc, argv, cases);
}
