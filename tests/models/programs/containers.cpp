// Each container has 10 * i + j at (i, j). Kokkos and Thrust are real; RAJA and AMReX are stand-ins
// with the members of the real ones.
#define THRUST_DEVICE_SYSTEM THRUST_DEVICE_SYSTEM_CPP
#include <Kokkos_Core.hpp>
#include <thrust/device_vector.h>

#include <vector>

namespace RAJA::internal {
struct Offsets {
  struct {
    long sizes[2], strides[2];
  } base_;
  long offsets[2];
};
template <class T, class Layout> struct ViewBase {
  T *m_data;
  Layout m_layout;
};
} // namespace RAJA::internal

namespace amrex {
struct Dim3 {
  int x, y, z;
};
template <class T> struct Array4 {
  T *p;
  long jstride, kstride, nstride;
  Dim3 begin, end;
  int ncomp;
};
} // namespace amrex

struct Grid {
  double *cells = new double[20];
  int nx = 4, ny = 5;
  double &operator()(int i, int j) { return cells[i + nx * j]; }
};

class FromOne {
  std::vector<float> cells = std::vector<float>(20);

public:
  float &operator()(int i, int j) { return cells[(i - 1) * 5 + j - 1]; }
};

int main(int argc, char **argv) {
  Kokkos::ScopeGuard kokkos(argc, argv);
  Kokkos::View<double **, Kokkos::LayoutLeft> left("left", 4, 5);
  Kokkos::View<int *[5], Kokkos::LayoutRight> right("right", 4);
  Kokkos::View<double ***> cube("cube", 4, 5, 2);
  auto strided = Kokkos::subview(cube, Kokkos::ALL, Kokkos::ALL, 1);
  double rows[20], columns[20];
  RAJA::internal::ViewBase<double, RAJA::internal::Offsets> shifted{rows,
                                                                    {{{4, 5}, {5, 1}}, {-1, -1}}};
  amrex::Array4<double> box{columns, 4, 20, 20, {1, 2, 7}, {5, 7, 8}, 1};
  thrust::device_vector<int> line(4);
  Grid grid;
  FromOne ones;
  for (int i = 0; i < 4; i++)
    for (int j = 0; j < 5; j++) {
      left(i, j) = right(i, j) = strided(i, j) = grid(i, j) = 10 * i + j;
      rows[5 * i + j] = 10 * (i - 1) + j - 1;
      columns[i + 4 * j] = 10 * (i + 1) + j + 2;
      ones(i + 1, j + 1) = 10 * (i + 1) + j + 1;
      line[i] = 10 * i + 3;
    }
  return shifted.m_data != rows || box.p != columns; // filled
}
