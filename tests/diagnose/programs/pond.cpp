// Shallow water on a torus. Three fields travel in one buffer, and the corners in two hops.
#include <cmath>
#include <cstdio>
#include <mpi.h>
#include <vector>

constexpr int total_x = 20, total_y = 16, steps = 10;

struct Field {
  int width;
  std::vector<double> cells;
  Field(int nx, int ny) : width(nx + 2), cells((nx + 2) * (ny + 2)) {}
  double &operator()(int i, int j) { return cells[j * width + i]; }
};

struct Block {
  int nx, ny, first_x, first_y, west, east, south, north;
  MPI_Comm grid;

  Block() {
    int size, rank, dims[2] = {0, 0}, periods[2] = {1, 1}, coords[2];
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Dims_create(size, 2, dims);
    MPI_Cart_create(MPI_COMM_WORLD, 2, dims, periods, 0, &grid);
    MPI_Comm_rank(grid, &rank);
    MPI_Cart_coords(grid, rank, 2, coords);
    MPI_Cart_shift(grid, 0, 1, &west, &east);
    MPI_Cart_shift(grid, 1, 1, &south, &north);
    nx = total_x / dims[0];
    ny = total_y / dims[1];
    first_x = coords[0] * nx;
    first_y = coords[1] * ny;
  }

  void shift(std::vector<double> &out, int to, std::vector<double> &in, int from, int count) {
    MPI_Request r[2];
    MPI_Irecv(&in[0], count, MPI_DOUBLE, from, 0, grid, &r[0]);
    MPI_Isend(&out[0], count, MPI_DOUBLE, to, 0, grid, &r[1]);
    MPI_Waitall(2, r, MPI_STATUSES_IGNORE);
  }

  void exchange(std::vector<Field *> fields) {
    int n = fields.size(), room = n * (nx + ny + 4);
    std::vector<double> send_low(room), send_high(room), recv_low(room), recv_high(room);
    for (int f = 0; f < n; f++) {
      Field &a = *fields[f];
      for (int j = 1; j <= ny; j++) {
        send_low[f * ny + j - 1] = a(1, j);
        send_high[f * ny + j - 1] = a(nx, j);
      }
    }
    shift(send_low, west, recv_high, east, n * ny);
    shift(send_high, east, recv_low, west, n * ny);
    for (int f = 0; f < n; f++) {
      Field &a = *fields[f];
      for (int j = 1; j <= ny; j++) {
        a(0, j) = recv_low[f * ny + j - 1];
        a(nx + 1, j) = recv_high[f * ny + j - 1];
      }
      for (int i = 0; i <= nx + 1; i++) {
        send_low[f * (nx + 2) + i] = a(i, 1);
        send_high[f * (nx + 2) + i] = a(i, ny);
      }
    }
    shift(send_low, south, recv_high, north, n * (nx + 2));
    shift(send_high, north, recv_low, south, n * (nx + 2));
    for (int f = 0; f < n; f++) {
      Field &a = *fields[f];
      for (int i = 0; i <= nx + 1; i++) {
        a(i, 0) = recv_low[f * (nx + 2) + i];
        a(i, ny + 1) = recv_high[f * (nx + 2) + i];
      }
    }
  }
};

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  Block block;
  const int nx = block.nx, ny = block.ny;
  Field h(nx, ny), u(nx, ny), v(nx, ny), smooth(nx, ny);
  for (int j = 1; j <= ny; j++)
    for (int i = 1; i <= nx; i++) {
      double x = (block.first_x + i) / double(total_x) - 0.4;
      double y = (block.first_y + j) / double(total_y) - 0.55;
      h(i, j) = 1 + 0.3 * std::exp(-9 * (x * x + 1.3 * y * y + 0.4 * x * y));
    }
  double drag = 0;
  for (int step = 1; step <= steps; step++) {
    block.exchange({&h});
    for (int j = 1; j <= ny; j++)
      for (int i = 1; i <= nx; i++) {
        double rising = h(i + 1, j + 1) + h(i - 1, j - 1);  // USES h
        double falling = h(i + 1, j - 1) + h(i - 1, j + 1); // USES h
        smooth(i, j) = 0.96 * h(i, j) + 0.01 * (rising + falling);
        drag = 0;
        if (h(i, j) > 1.15)
          drag = 0.1 * h(i, j);
        u(i, j) -= 0.2 * (h(i + 1, j) - h(i - 1, j)) + drag * u(i, j); // USES h
        v(i, j) -= 0.2 * (h(i, j + 1) - h(i, j - 1)) + drag * v(i, j); // USES h
      }
    block.exchange({&u, &v, &smooth});
    for (int j = 1; j <= ny; j++)
      for (int i = 1; i <= nx; i++) {
        double across = u(i + 1, j) * smooth(i + 1, j) - u(i - 1, j) * smooth(i - 1, j); // USES u
        double up = v(i, j + 1) * smooth(i, j + 1) - v(i, j - 1) * smooth(i, j - 1);     // USES u
        h(i, j) = smooth(i, j) - 0.2 * (across + up);
      }
  }
  double own = 0, energy;
  for (int j = 1; j <= ny; j++)
    for (int i = 1; i <= nx; i++)
      own += (h(i, j) - 1) * (h(i, j) - 1) + u(i, j) * u(i, j) + v(i, j) * v(i, j);
  MPI_Allreduce(&own, &energy, 1, MPI_DOUBLE, MPI_SUM, block.grid);
  if (block.first_x + block.first_y == 0)
    std::printf("result %.10e\n", energy);
  MPI_Finalize();
}
