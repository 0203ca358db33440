// Does what its first argument says, on every rank.
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const char *what = argv[1];
  if (!strcmp(what, "sleep")) {
    MPI_Barrier(MPI_COMM_WORLD);
    printf("asleep\n");
    sleep(600);
  }
  if (!strcmp(what, "count"))
    for (int i = 0; i < 500; i++)
      printf("line %d\n", i % 3 ? i : i + 1000 * rank);
  for (long i = 0; !strcmp(what, "flood"); i++)
    printf("rank %d floods the notebook with its line number %ld\n", rank, i);
  if (!strcmp(what, "bytes")) {
    printf("caf\xe9 <b>bold</b>\n");
    fprintf(stderr, "no newline");
  }
  if (!strcmp(what, "echo")) {
    char line[64] = "nothing\n";
    fgets(line, sizeof line, stdin);
    for (int i = 2; i < argc; i++)
      printf("<%s>", argv[i]);
    printf(" read %s", line);
  }
  if (!strcmp(what, "die") && rank == 1)
    raise(SIGKILL);
  MPI_Finalize();
  return strcmp(what, "codes") ? 0 : rank;
}
