// One 5 x 4 field, i + 10 j, in every kind of container that C and C++ have for it.
#include <array>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <vector>

constexpr int NX = 5, NY = 4;
using real = double;

struct Cell {
  char tag;
  float rho;
  double momentum[2];
};

struct Solver {
  std::vector<real> values = std::vector<real>(NX * NY);
  void look(const std::vector<real> &by_reference);
};

short global[NY][NX];

void Solver::look(const std::vector<real> &by_reference) {
  global[0][0] = by_reference[0]; // look
}

int main() {
  int nx = NX, ny = NY, second = 1;
  Solver solver;
  std::vector<std::vector<float>> nested(NY, std::vector<float>(NX)), ragged = nested;
  std::vector<std::vector<int>> buffers(2, std::vector<int>(NX * NY));
  std::array<std::array<uint8_t, NX>, NY> fixed;
  std::unique_ptr<double[]> owned(new double[NX * NY]);
  std::vector<Cell> cells(NX * NY);
  std::vector<double> empty;
  double *pointer = new double[NX * NY], *padded = new double[8 * NY];
  double **rows = new double *[NY];
  double(*by_rows)[NX] = reinterpret_cast<double(*)[NX]>(pointer);
  double components[NY][NX][3];
  void *untyped = pointer;
  uint64_t huge[NY][NX];
  double *null = nullptr, *small = new double[NX], *dangling = new double[500];
  ragged[2].pop_back();
  for (int j = 0; j < NY; j++) {
    rows[j] = new double[NX + j];
    for (int i = 0; i < NX; i++) {
      int n = i + NX * j, value = i + 10 * j;
      solver.values[n] = nested[j][i] = buffers[1][n] = fixed[j][i] = global[j][i] = value;
      owned[n] = pointer[n] = padded[i + 8 * j] = rows[j][i] = value;
      cells[n].rho = cells[n].momentum[1] = components[j][i][2] = value;
      huge[j][i] = UINT64_MAX - value;
    }
  }
  // A small block that has been used before keeps the allocator's link in its first element.
  delete[] new double[NX * NY];
  double *reused = new double[NX * NY], *cached = new double[NX * NY + 20];
  reused[1] = 1;
  delete[] cached;
  delete[] dangling;
  solver.look(solver.values);
  return 0;
}
