// The benchmark's solver: N x N cells, for STEPS steps.
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

static void sweep(const std::vector<double> &from, std::vector<double> &to, int n) {
  const int pitch = n + 2;
  for (int j = 1; j <= n; j++)
    for (int i = 1; i <= n; i++) {
      const int at = j * pitch + i;
      to[at] = 0.25 * (from[at - 1] + from[at + 1] + from[at - pitch] + from[at + pitch]);
    }
}

int main(int, char **argv) {
  const int n = atoi(argv[1]), steps = atoi(argv[2]);
  std::vector<double> u((n + 2) * (n + 2));
  for (int j = 0; j < n + 2; j++)
    u[j * (n + 2)] = 1;
  std::vector<double> next = u;
  for (int step = 0; step < steps; step++) {
    sweep(u, next, n);
    u.swap(next);
  }
  printf("%.16e\n", std::accumulate(u.begin(), u.end(), 0.0));
}
