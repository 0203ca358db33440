// Rank 1 ends in the way that the argument names, while the others wait for it.

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mpi.h>
#include <stdexcept>
#include <string>
#include <thread>
#include <unistd.h>

struct Timer {
  ~Timer() { MPI_Barrier(MPI_COMM_WORLD); }
};

static void large() {
  volatile char scratch[20 << 20]; // @array
  scratch[0] = 1;
}

static void grow() {
  for (int step = 0; step < 12; step++) {
    memset(malloc(16 << 20), 1, 16 << 20);
    usleep(250000);
  }
  raise(SIGKILL); // A stand-in for the system's killer.
}

static void end(const std::string &how) {
  int reason = 42;
  if (how == "exit")
    exit(3); // @exit
  if (how == "destructor") {
    Timer timer;
    throw std::runtime_error("no such material"); // @throw
  }
  if (how == "caught") {
    try {
      throw reason;
    } catch (int) {
    }
  }
  if (how == "stack")
    large();
  if (how == "thread")
    std::thread(large).join();
  if (how == "killed")
    grow();
  if (how == "input" && scanf("%d", &reason) != 1) // @input
    puts("nothing to read");
}

int main(int, char **argv) {
  int rank, level, total;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  try {
    if (rank == 1)
      end(argv[1]);
    MPI_Allreduce(&rank, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  } catch (const std::exception &) {
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
  exit(argv[1] == std::string("late") ? 4 : 0);
}
