/* Goes on from a restart file, which it rewrites, and appends to a log. */
#include <stdio.h>

static int read_number(const char *name) {
  int number = 0;
  FILE *file = fopen(name, "r");
  if (file) {
    fscanf(file, "%d", &number);
    fclose(file);
  }
  return number;
}

static void write_number(const char *name, const char *mode, int number) {
  FILE *file = fopen(name, mode);
  fprintf(file, "%d\n", number);
  fclose(file);
}

int main(void) {
  int first = read_number("restart") + 1, steps = read_number("input");
  for (int step = first; step < first + steps; step++) {
    write_number("log", "a", step); /* STEP */
    write_number("restart", "w", step);
  }
  write_number("result", "wx", first + steps);
}
