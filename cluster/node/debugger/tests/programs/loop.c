#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

int hold(void);
void await_byte(void);

struct grid {
  int cells;
  double values[100000];
} grid = {7, {0.1, 0.2}};

static void *idle(void *unused) {
  for (;;) {
    usleep(1000);
  }
  return unused;
}

static int twice(int x) {
  int y = 2 * x; // @twice
  return y;
}

static void poke(double *cells, int at) {
  cells[at] = 2.5; // @poke
} // @poked

int main(void) {
  pthread_t helper;
  pthread_create(&helper, NULL, idle, NULL);
  double *cells = calloc(8, sizeof *cells);
  int rank = hold();
  int total = 0; // @first
  // @empty
  for (int i = 0; i < 10; i++) { // @for
    total += twice(i + rank);    // @call
  }
  poke(cells, 3); // @after
  await_byte();   // @await
  free(cells);    // @awaited
  return total;
}
