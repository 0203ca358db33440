/* Linked in: counts the calls and iterations of loops. The program runs on one thread.
 *
 * The record has a line for each loop: its number, calls, iterations, and the fewest and most
 * iterations of one call. */
#define _GNU_SOURCE
#include "record.h"

/* The iterations of the call that is open. C sources add to it directly. */
long haloscope_loop_steps[MOST_LOOPS];

static struct {
  long calls, trips, least, most;
} counts[MOST_LOOPS];

static void close_call(int loop) {
  long trips = haloscope_loop_steps[loop];
  if (counts[loop].calls == 1 || trips < counts[loop].least)
    counts[loop].least = trips;
  if (trips > counts[loop].most)
    counts[loop].most = trips;
  counts[loop].trips += trips;
}

int haloscope_loop_enter(int loop, long trips) {
  close_call(loop);
  counts[loop].calls++;
  haloscope_loop_steps[loop] = trips > 0 ? trips : 0;
  return 0;
}

int haloscope_loop_count(int loop, long trips) {
  haloscope_loop_steps[loop] += trips;
  return 0;
}

static pid_t owner;

__attribute__((constructor)) static void start(void) { owner = getpid(); }

__attribute__((destructor)) static void report(void) {
  int record = getpid() == owner ? open_record("counts") : -1;
  for (int loop = 0; record >= 0 && loop < MOST_LOOPS; loop++) {
    close_call(loop);
    if (counts[loop].calls)
      dprintf(record, "%d %ld %ld %ld %ld\n", loop, counts[loop].calls, counts[loop].trips,
              counts[loop].least, counts[loop].most);
  }
}
