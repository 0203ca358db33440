/* Where a rank leaves what its probes have seen. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The folder is one that the kernel shares; the file is named after the rank's private folder. */
static int open_record(const char *kind) {
  const char *folder = getenv("HALOSCOPE_LOOP_RECORDS"), *rank = getenv("HALOSCOPE_RANK_DIR");
  char path[4096];
  if (!folder || !rank || !strrchr(rank, '/'))
    return -1;
  snprintf(path, sizeof path, "%s%s.%s", folder, strrchr(rank, '/'), kind);
  return open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
}
