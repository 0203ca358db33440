// Stands in for the hold after MPI_Init, and is built without -g like a library.
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

// Returns the rank, once a byte has come on standard input.
int hold(void) {
  prctl(PR_SET_PTRACER, getppid());
  char byte = 0;
  if (write(STDOUT_FILENO, &byte, 1) != 1 || read(STDIN_FILENO, &byte, 1) != 1) {
    exit(1);
  }
  return byte;
}

// Stands in for a receive from a rank that is stopped.
void await_byte(void) {
  char byte;
  if (read(STDIN_FILENO, &byte, 1) != 1) {
    exit(1);
  }
}
