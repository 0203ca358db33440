// Reads every clock and source of chance that a second run is given again.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <mpi.h>
#include <omp.h>
#include <random>
#include <sys/time.h>
#include <unistd.h>

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  double seen[10] = {MPI_Wtime(), omp_get_wtime(), double(clock())};
  timeval now;
  gettimeofday(&now, nullptr);
  seen[3] = now.tv_usec;
  seen[4] = std::chrono::steady_clock::now().time_since_epoch().count();
  srand(time(nullptr) + getpid());
  seen[5] = rand();
  seen[6] = std::random_device()();
  unsigned noise[2];
  FILE *device = fopen("/dev/urandom", "r");
  fread(noise, sizeof(unsigned), 1, device);
  std::ifstream("/dev/urandom").read(reinterpret_cast<char *>(noise + 1), sizeof(unsigned));
  seen[7] = noise[0], seen[8] = noise[1];
  scanf("%lf", &seen[9]);
  MPI_Barrier(MPI_COMM_WORLD); // SEEN
  MPI_Finalize();
}
