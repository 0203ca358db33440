// Lines that are passed very often. Usage: passes COUNT.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

enum Kind { EVEN, ODD };
struct Cell {
  float heat;
  unsigned char mark;
};
struct Base {
  int width = 7;
};
struct Mesh : Base {
  double *u;
  Cell cells[3][4];
  Mesh *none = nullptr;
  long visit(long i) {
    return i + width; // METHOD
  }
};
static long total;

template <class T> T twice(T x) {
  return 2 * x; // TEMPLATE
}

static void step(Mesh &mesh, const long &i, unsigned u) {
  Kind kind = Kind(i % 2);
  double x = 0.25 * i - 3;
  float f = 0.1f * i;
  mesh.u[i % 8] = i == 777 ? NAN : x;
  mesh.cells[i % 3][i % 4] = {f, (unsigned char)i};
  total += mesh.visit(i) + kind + twice(int(u)) + twice(x); // PASS
}

int main(int, char **argv) {
  std::vector<double> u(8);
  Mesh mesh{};
  mesh.u = u.data();
  for (long i = 0, count = atol(argv[1]); i < count; i++)
    step(mesh, i, i);
  long sum = 0;
#pragma omp parallel for reduction(+ : sum) num_threads(3)
  for (int j = 0; j < 30000; j++) {
    sum += j; // TEAM
  }
  printf("%ld %ld\n", total, sum); // END
}
