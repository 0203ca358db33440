// Numbers that go from a file through collectives, containers and threads.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <mpi.h>
#include <vector>

struct Pair {
  int id;
  float weight;
};

static double at(const std::vector<double> &values, int index) {
  return values[index]; // accessor
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int rank, total, seed = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0)
    sscanf("42", "%d", &seed); // read
  MPI_Bcast(&seed, 1, MPI_INT, 0, MPI_COMM_WORLD);
  std::vector<double> own(2), all(6), copy(6);
#pragma omp parallel for num_threads(2)
  for (int i = 0; i < 2; i++)
    own[i] = seed * 0.5 + rank + i; // thread
  int counts[] = {2, 2}, offsets[] = {4, 0};
  MPI_Allgatherv(own.data(), 2, MPI_DOUBLE, all.data(), counts, offsets, MPI_DOUBLE,
                 MPI_COMM_WORLD);
  memcpy(copy.data(), all.data(), 6 * sizeof(double)); // memcpy
  double picked = at(copy, 1);                         // picked
  Pair first = {rank + 1, 2}, second = first;          // pair
  MPI_Allreduce(&seed, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  int count = 7, unset;
  if (argc > 9)
    unset = 1;
  MPI_Comm_size(MPI_COMM_WORLD, &count);
  MPI_Finalize();
  return picked + second.id < 0;
}
