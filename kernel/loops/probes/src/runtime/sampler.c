/* Preloaded: samples the stack on the process's own CPU timer, which needs no privilege.
 *
 * A sample is these words: CPU nanoseconds since the last, whether it is inside MPI, a count, and
 * that many addresses in the program, innermost first. */
#define _GNU_SOURCE
#include "image.h"
#include "record.h"
#include <errno.h>
#include <execinfo.h>
#include <limits.h>
#include <signal.h>
#include <sys/time.h>
#include <time.h>

enum { DEEPEST = 64, HEADER = 3, OWN_FRAMES = 2, PERIOD_MICROSECONDS = 1000 };
/* What a rank that is killed may lose. */
static const uint64_t FLUSH_NANOSECONDS = 250000000;

static uint64_t words[1 << 14], last_sample, last_flush;
static size_t used;
static int record = -1;
static pid_t owner;
static char is_busy;

static uint64_t cpu_time(void) {
  struct timespec now;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
  return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void flush(void) {
  if (write(record, words, used * sizeof *words) >= 0)
    used = 0;
  last_flush = last_sample;
}

static void sample(int signal) {
  void *stack[DEEPEST];
  int saved_errno = errno;
  (void)signal;
  /* The time of a sample that is dropped goes to the next. */
  if (used + HEADER + DEEPEST > sizeof words / sizeof *words ||
      __atomic_test_and_set(&is_busy, __ATOMIC_ACQUIRE))
    return;
  uint64_t *header = words + used, now = cpu_time();
  header[0] = now - last_sample;
  header[1] = header[2] = 0;
  last_sample = now;
  for (int depth = backtrace(stack, DEEPEST), i = OWN_FRAMES; i < depth; i++) {
    /* A return address may belong to the next line. */
    uintptr_t address = (uintptr_t)stack[i] - (i > OWN_FRAMES);
    if (holds(program_code, address))
      header[HEADER + header[2]++] = address - program_base;
    for (int library = 0; library < mpi_libraries && !header[2]; library++)
      header[1] |= holds(mpi_code[library], address);
  }
  used += HEADER + header[2];
  if (used > sizeof words / sizeof *words / 2 || now - last_flush > FLUSH_NANOSECONDS)
    flush();
  __atomic_clear(&is_busy, __ATOMIC_RELEASE);
  errno = saved_errno;
}

__attribute__((constructor)) static void start(void) {
  const char *wanted = getenv("HALOSCOPE_LOOP_PROGRAM");
  char own[PATH_MAX];
  void *frame;
  /* Shells and other children inherit the preload. */
  if (!wanted || !realpath("/proc/self/exe", own) || strcmp(own, wanted) != 0)
    return;
  if ((record = open_record("samples")) < 0)
    return;
  owner = getpid();
  dl_iterate_phdr(note_image, NULL);
  /* Its first call loads a library, which a signal handler must not do. */
  backtrace(&frame, 1);
  last_sample = cpu_time();
  struct sigaction action = {.sa_handler = sample, .sa_flags = SA_RESTART};
  struct itimerval timer = {{0, PERIOD_MICROSECONDS}, {0, PERIOD_MICROSECONDS}};
  sigaction(SIGPROF, &action, NULL);
  setitimer(ITIMER_PROF, &timer, NULL);
}

__attribute__((destructor)) static void stop(void) {
  struct itimerval off = {{0, 0}, {0, 0}};
  if (record < 0 || getpid() != owner)
    return;
  setitimer(ITIMER_PROF, &off, NULL);
  if (!__atomic_test_and_set(&is_busy, __ATOMIC_ACQUIRE))
    flush();
}
