// Each marked loop says what %scope must find from the source alone.
#include <algorithm>
#include <vector>

class Grid {
  std::vector<double> cells;
  int width;
  double seen = 0;

public:
  explicit Grid(int n) : cells(n * n), width(n) {}
  double &operator()(int i, int j) { return cells[i * width + j]; }

  void scale() {
    for (int i = 0; i < width; i++) // yes shared=this
      cells[i] *= 2;
    for (int i = 0; i < width; i++) // no this
      seen = seen / 2 + cells[i];
  }
};

template <class T> T total(const std::vector<T> &values) {
  T sum = 0;
  for (std::size_t i = 0; i < values.size(); ++i) // yes +=sum
    sum += values[i];
  return sum;
}

static void shift(double &to, const double &from) { to = from; }

double use(int n) {
  std::vector<double> a(n), b(n), scratch(4);
  std::vector<int> counts(n);
  std::vector<bool> flags(n);
  Grid grid(n);
  double most = 0;
  for (double &x : a) // yes shared=a
    x = 2 * x;
  for (std::size_t i = 0; i < a.size(); ++i) // yes shared=a,b
    a[i] += b[i];
  for (int i = 0; i < n; ++i) // yes max=most
    most = std::max(most, a[i]);
  for (int i = 0; i < n; ++i) { // yes firstprivate=scratch
    scratch[0] = a[i];
    shift(b[i], scratch[0]);
  }
  for (int i = 1; i < n; ++i) // no a
    shift(a[i], a[i - 1]);
  for (int i = 1; i < n; ++i) // no grid
    grid(i, 0) = grid(i - 1, 0);
  for (int i = 0; i < n; ++i) // no b
    b.push_back(a[i]);
  for (int i = 0; i < n; ++i) // no
    flags[i] = true;
  grid.scale();
  return most + total(b) + total(counts);
}
