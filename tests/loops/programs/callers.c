/* The same loop, in functions that are called in different ways. */
#include <stdlib.h>

static double *fresh(void) {
  void *memory = malloc(100 * sizeof(double));
  return (double *)memory;
}

static double *pooled(void) {
  static double pool[100];
  return pool;
}

static void apart(double *to, double *from) {
  for (int i = 1; i < 100; i++) // yes shared=to,from
    to[i] = from[i - 1];
}

static void once_the_same(double *to, double *from) {
  for (int i = 1; i < 100; i++) // no to,from
    to[i] = from[i - 1];
}

static void from_a_pool(double *to, double *from) {
  for (int i = 1; i < 100; i++) // no to,from
    to[i] = from[i - 1];
}

static void from_a_copy(double *to, double *from) {
  for (int i = 1; i < 100; i++) // no to,from
    to[i] = from[i - 1];
}

static void in_a_table(double *to, double *from) {
  for (int i = 1; i < 100; i++) // no to,from
    to[i] = from[i - 1];
}

void (*table[])(double *, double *) = {in_a_table};

int main(void) {
  double *a = fresh(), *b = fresh(), *c = pooled(), *d = pooled(), *copy = a;
  apart(a, b);
  once_the_same(a, b);
  once_the_same(a, a);
  from_a_pool(c, d);
  from_a_copy(a, copy);
  in_a_table(a, b);
  table[0](a, a);
  return 0;
}
