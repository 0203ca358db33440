// Heat along a bar, whose ghosts have buffers and lines of their own. `past` and `inner` plant
// faults.
#include "Kokkos_StandIn.hpp"
#include <mpi.h>

#include <cstdio>
#include <cstring>

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int rank, size;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const bool past = argc > 1 && !strcmp(argv[1], "past"), inner = argc > 1 && !past;
  const int width = 32, n = 8 / size, first = rank * n;
  const int below = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  const int above = rank + 1 < size ? rank + 1 : MPI_PROC_NULL;
  Kokkos::View<> u("temperature", width, n), change("change", width, n);
  Kokkos::View<> out("out", width, 2), in("in", width, 2);
  Kokkos::View<Kokkos::layout_right> turned("turned", width, n);
  Kokkos::parallel_for("start", width * n + past, [=] __device__(int cell) {
    int i = cell % width, j = cell / width;
    u(i, j) = i + (first + j) * (first + j); // @past:here
    turned(i, j % n) = u(i, j % n);          // started
  });
  for (int step = 0; step < 5; step++) {
    Kokkos::parallel_for("pack", width, [=] __device__(int i) {
      out(i, 0) = u(i, 0);
      out(i, 1) = u(i, n - 1 - inner); // @inner:here
    });
    Kokkos::fence(); // packed
    for (int side = 0; side < 2; side++)
      MPI_Sendrecv(&out(0, side), width, MPI_DOUBLE, side ? above : below, 0, &in(0, 1 - side),
                   width, MPI_DOUBLE, side ? below : above, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    Kokkos::parallel_for("conduct", width * n, [=] __device__(int cell) {
      int i = cell % width, j = cell / width;
      double own = u(i, j), sum = 0;
      if (j > 0)
        sum += 0.1 * (u(i, j - 1) - own);
      if (j < n - 1)
        sum += 0.1 * (u(i, j + 1) - own);
      if (j == 0 && below != MPI_PROC_NULL)
        sum += 0.1 * (in(i, 0) - own);
      if (j == n - 1 && above != MPI_PROC_NULL)
        sum += 0.1 * (in(i, 1) - own);
      change(i, j) = sum;
    });
    Kokkos::parallel_for("advance", width * n, [=] __device__(int cell) {
      u(cell % width, cell / width) += change(cell % width, cell / width);
    });
  }
  double edge = Kokkos::parallel_reduce(
      "edge", [=] __device__(int i) { return u(i, 0); },
      [] __device__(double &sum, const double &part) { sum += part; });
  if (rank == 0)
    printf("%.4f\n", edge);
  MPI_Finalize();
}
