// Both kinds of directive; a build takes one. The argument names a fault.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 64 };

struct field {
  int count;
  double *values;
};

double weights[2] = {1, 1};
#pragma omp declare target(weights)
#pragma acc declare copyin(weights)

static const char *fault;
static int has(const char *name) { return !strcmp(fault, name); }

static void scale(struct field *f, int beyond) {
  int count = f->count + beyond;
#pragma omp target teams distribute parallel for
#pragma acc parallel loop present(f[0 : 1])
  for (int i = 0; i < count; i++)
    f->values[i] *= weights[1]; // @unsent:here @overrun:here @unwritten:here
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  fault = argc > 1 ? argv[1] : "";
  double *u = malloc(N * sizeof *u), edge[1] = {0}, sum = 0;
  struct field field = {N, u}, *f = &field;
#pragma omp target enter data map(to : f[0 : 1])
#pragma omp target enter data map(alloc : f->values[0 : N], edge)
#pragma acc enter data copyin(f[0 : 1])
#pragma acc enter data create(f->values[0 : N], edge)
  for (int i = 0; i < N; i++)
    u[i] = i;
  weights[1] = 2;
#pragma omp target update to(u[0 : N]) if (!has("unwritten"))
#pragma acc update device(u[0 : N]) if (!has("unwritten"))
#pragma omp target update to(weights)
#pragma acc update device(weights)
  if (has("unsent"))
    u[3] = -1;
  scale(f, has("overrun"));

#pragma omp target nowait depend(out : sum)
#pragma acc serial present(u[0 : N], edge) async(1)
  edge[0] = u[N - 1];
  if (!has("stale")) {
#pragma omp target update from(edge) nowait depend(in : sum)
#pragma acc update self(edge) async(1)
  }
  if (!has("early")) {
#pragma omp taskwait
#pragma acc wait(1)
  }
  MPI_Allreduce(edge, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); // @stale:here @early:here

  // MPI is given the device's own memory.
#pragma omp target data use_device_ptr(u)
#pragma acc host_data use_device(u)
  MPI_Sendrecv(u + 5, 1, MPI_DOUBLE, 0, 0, u, 1, MPI_DOUBLE, 0, 0, MPI_COMM_SELF,
               MPI_STATUS_IGNORE);
#pragma omp target exit data map(from : f->values[0 : N])
#pragma acc exit data copyout(f->values[0 : N])
  printf("%g %g\n", sum, f->values[0]); // done
  MPI_Finalize();
}
