/* The first argument is how far apart the two arrays of the last call are. */
#include <stdio.h>
#include <stdlib.h>

static void blend(int n, double *to, const double *from) {
  for (int i = 0; i < n; i++) { // blend
    double old = from[i];       // reads
    to[i] = old + 1;            // writes
  }
}

int main(int argc, char **argv) {
  double *all = calloc(200, sizeof *all);
  for (int call = 0; call < 50; call++)
    blend(100, all + 100, all);
  blend(argc > 2 ? atoi(argv[2]) : 100, all + atoi(argv[1]), all);
  printf("%g\n", all[99]);
  free(all);
  return 0;
}
