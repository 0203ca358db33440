// At each step, all of `u` is the step's number, but for one step. Usage: swap STEPS SPOILED.
#include <stdlib.h>

int main(int argc, char **argv) {
  int n = 8, steps = atoi(argv[1]), spoiled = atoi(argv[2]);
  double *u = calloc(n, sizeof *u), *next = calloc(n, sizeof *u);
  for (int step = 1; step <= steps; step++) {
    if (step % 100 == 0) {
      double *moved = calloc(n + step, sizeof *u);
      free(next);
      next = moved;
    }
    for (int i = 0; i < n; i++)
      next[i] = step + (step == spoiled && i == 5);
    double *old = u;
    u = next;
    next = old;  // CHECKED
    next[0] = 0; // LATER
  }
  free(u);
  free(next);
}
