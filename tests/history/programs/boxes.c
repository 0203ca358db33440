/* A solver on any box of ranks, behind a bare pointer. All its choices come from `boxes.h`. */
#include "boxes.h"
#include <mpi.h>
#include <stdlib.h>

static int size[3], cells[3];
static double *u, *next;

static int at(const int *index) { return index[0] + size[0] * (index[1] + size[1] * index[2]); }

/* The N-th cell of the layers across AXIS that begin at FIRST. */
static int in_face(int axis, int first, int n) {
  int index[3];
  for (int a = 0; a < 3; a++) {
    int extent = a == axis ? DEPTH : cells[a];
    index[a] = (a == axis ? first : ghost[a]) + n % extent;
    n /= extent;
  }
  return at(index);
}

static void exchange(MPI_Comm box, int axis, int up) {
  int from, to, count = cells[0] * cells[1] * cells[2] / cells[axis] * DEPTH;
  MPI_Cart_shift(box, axis, up ? 1 : -1, &from, &to);
  int is_faulty = axis == FAULTY_AXIS && up == FAULTY_WAY, inwards = up ? -1 : 1;
  int edge = ghost[axis] + (up ? cells[axis] - DEPTH : 0) + is_faulty * PACK_SLIP * inwards;
  int halo = ghost[axis] + (up ? -DEPTH : cells[axis]) - is_faulty * UNPACK_SLIP * inwards;
  double *out = malloc(count * sizeof *out), *in = malloc(count * sizeof *in);
  for (int n = 0; n < count; n++)
    out[n] = u[in_face(axis, edge, n)]; /* pack */
  MPI_Sendrecv(out, count, MPI_DOUBLE, to, 0, in, count, MPI_DOUBLE, from, 0, box,
               MPI_STATUS_IGNORE);
  for (int n = 0; n < count && from != MPI_PROC_NULL; n++)
    u[in_face(axis, halo, n)] = in[n]; /* unpack */
  free(out);
  free(in);
}

static void advance(void) {
  int all = cells[0] * cells[1] * cells[2], strides[] = {1, size[0], size[0] * size[1]};
  for (int n = 0; n < all; n++) {
    int index[] = {ghost[0] + n % cells[0], ghost[1] + n / cells[0] % cells[1],
                   ghost[2] + n / cells[0] / cells[1]};
    double sum = 0;
    for (int a = 0; a < DIMS; a++)
      for (int far = 1; far <= DEPTH; far++)
        sum += u[at(index) - far * strides[a]] + u[at(index) + far * strides[a]];
    next[at(index)] = sum / (2 * DIMS * DEPTH); /* compute */
  }
  double *old = u;
  u = next;
  next = old;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm box;
  int rank, place[3] = {0};
  MPI_Cart_create(MPI_COMM_WORLD, DIMS, counts, periodic, 0, &box);
  MPI_Comm_rank(box, &rank);
  MPI_Cart_coords(box, rank, DIMS, place);
  for (int a = 0; a < 3; a++) {
    cells[a] = lengths[a][place[a]];
    size[a] = cells[a] + 2 * ghost[a];
  }
  int all = size[0] * size[1] * size[2];
  u = malloc(all * sizeof *u);
  next = malloc(all * sizeof *u);
  for (int n = 0; n < all; n++)
    u[n] = next[n] = 1;
  for (int step = 0; step < 4; step++) {
    for (int way = 0; way < 2 * DIMS; way++)
      exchange(box, way / 2, way % 2);
    advance(); /* exchanged */
  }
  MPI_Finalize();
}
