// The Lagrangian half of a step, in which the mesh moves with the gas.
#include "block.h"

#include <cstdlib>
#include <vector>

__global__ void ideal_gas(Block b, Range range) {
  int c = my_offset(range);
  if (c >= 0)
    b.pressure[c] = (gas_gamma - 1) * b.density[c] * b.energy[c];
}

// Smears shocks over a few cells, by the rate of compression along the pressure gradient.
// It leaves the velocity's divergence in work[0].
__global__ void artificial_viscosity(Block b, Range range) {
  int c = my_offset(range), up = range.pitch;
  if (c < 0)
    return;
  const double *u = b.velocity[0], *v = b.velocity[1], *p = b.pressure;
  double dx = b.width[0], dy = b.width[1];
  double u00 = u[c], u10 = u[c + 1], u01 = u[c + up], u11 = u[c + up + 1];
  double v00 = v[c], v10 = v[c + 1], v01 = v[c + up], v11 = v[c + up + 1];
  double du_dx = ((u10 + u11) - (u00 + u01)) / (2 * dx),
         dv_dy = ((v01 + v11) - (v00 + v10)) / (2 * dy);
  double q = 0;
  if (du_dx + dv_dy < 0) {
    double shear = ((u01 + u11) - (u00 + u10)) / (2 * dy) + ((v10 + v11) - (v00 + v01)) / (2 * dx);
    double gx = (p[c + 1] - p[c - 1]) / (2 * dx), gy = (p[c + up] - p[c - up]) / (2 * dy);
    double g2 = gx * gx + gy * gy;
    double strain = (du_dx * gx * gx + dv_dy * gy * gy + shear * gx * gy) / fmax(g2, 1e-16);
    if (strain < 0 && g2 > 0) {
      double jump = strain * sqrt(g2) / fmax(fabs(gx) / dx, fabs(gy) / dy);
      q = 2 * b.density[c] * jump * jump;
    }
  }
  b.viscosity[c] = q;
  b.work[0][c] = du_dx + dv_dy;
}

// Needs the halos of density, energy and velocity, and so fills the first ghost layer too.
extern "C" void find_forces(const Block &b) {
  Range all = cells(b, 2, 2, 2, 2), ring = cells(b, 1, 1, 1, 1);
  ideal_gas<<<OVER(all)>>>(b, all);
  artificial_viscosity<<<OVER(ring)>>>(b, ring);
}

// Neither sound nor gas may cross a cell in one step, and no cell may collapse.
__global__ void cell_time_step(Block b, Range range, double *limits) {
  int c = my_offset(range), up = range.pitch;
  if (c < 0)
    return;
  const double *u = b.velocity[0], *v = b.velocity[1];
  double dx = b.width[0], dy = b.width[1];
  double signal = sqrt((gas_gamma * b.pressure[c] + 2 * b.viscosity[c]) / b.density[c]);
  double flow_x = 0.5 * fmax(fabs(u[c] + u[c + up]), fabs(u[c + 1] + u[c + up + 1])) / dx;
  double flow_y = 0.5 * fmax(fabs(v[c] + v[c + 1]), fabs(v[c + up] + v[c + up + 1])) / dy;
  double rate = fmax(fmax(signal / fmin(dx, dy), -b.work[0][c]) / 0.7, fmax(flow_x, flow_y) / 0.5);
  limits[blockIdx.x * blockDim.x + threadIdx.x] = 1 / rate;
}

// The longest step that this block allows, and the cell that sets it.
extern "C" double block_time_step(const Block &b, int cell[2]) {
  Range range = cells(b);
  std::vector<double> host(range.columns * range.rows);
  double *limits = host.data();
  cell_time_step<<<OVER(range)>>>(b, range, b.work[1]);
  (void)hipMemcpy(limits, b.work[1], host.size() * sizeof(double), hipMemcpyDeviceToHost);
  int least = 0;
  for (int k = 1; k < range.columns * range.rows; k++)
    if (limits[k] < limits[least])
      least = k;
  cell[0] = least % range.columns;
  cell[1] = least / range.columns;
  return limits[least];
}

// The pressure half a step on.
__global__ void predictor(Block b, Range range, double dt) {
  int c = my_offset(range);
  if (c < 0)
    return;
  double strain = 0.5 * dt * b.work[0][c], density = b.density[c];
  double energy = b.energy[c] - (b.pressure[c] + b.viscosity[c]) * strain / density;
  b.pressure[c] = (gas_gamma - 1) * density / (1 + strain) * energy;
}

__global__ void push_nodes(Block b, Range range, double dt) {
  int n = my_offset(range), up = range.pitch;
  if (n < 0)
    return;
  // The four cells around the node.
  int ne = n, nw = n - 1, se = n - up, sw = n - up - 1;
  const double *p = b.pressure, *q = b.viscosity, *rho = b.density;
  double p_ne = p[ne] + q[ne], p_nw = p[nw] + q[nw], p_se = p[se] + q[se], p_sw = p[sw] + q[sw];
  double kick = 2 * dt / ((rho[ne] + rho[nw]) + (rho[se] + rho[sw]));
  b.new_velocity[0][n] = b.velocity[0][n] - kick * ((p_ne + p_se) - (p_nw + p_sw)) / b.width[0];
  b.new_velocity[1][n] = b.velocity[1][n] - kick * ((p_ne + p_nw) - (p_se + p_sw)) / b.width[1];
}

extern "C" void accelerate(const Block &b, double dt) {
  Range ring = cells(b, 1, 1, 1, 1), nodes = cells(b, 0, 1, 0, 1);
  predictor<<<OVER(ring)>>>(b, ring, dt);
  push_nodes<<<OVER(nodes)>>>(b, nodes, dt);
}

// The volume that each face sweeps, at the mean of its nodes' old and new velocities.
__global__ void sweep_faces(Range range, int across, double scale, const double *before,
                            const double *after, double *flux) {
  int f = my_offset(range);
  if (f >= 0)
    flux[f] = scale * ((before[f] + before[f + across]) + (after[f] + after[f + across]));
}

__global__ void corrector(Block b, Range range, double *collapsed) {
  int c = my_offset(range), up = range.pitch;
  if (c < 0)
    return;
  const double *fx = b.volume_flux[0], *fy = b.volume_flux[1];
  double strain = ((fx[c + 1] - fx[c]) + (fy[c + up] - fy[c])) / b.cell_volume[c];
  double density = b.density[c];
  b.energy[c] -= (b.pressure[c] + b.viscosity[c]) * strain / density;
  b.density[c] = density / (1 + strain);
  if (strain <= -1)
    atomicAdd(collapsed, 1.0);
}

// Brings a counter back from the device, through the host buffer given.
static int read_counter(const double *counter, double *staging) {
  (void)hipMemcpy(staging, counter, sizeof(double), hipMemcpyDeviceToHost);
  int count = static_cast<int>(*staging);
  std::free(staging);
  return count;
}

// Needs the halos of the new velocity. Returns how many cells have turned inside out.
extern "C" int move_mesh(const Block &b, double dt) {
  double *staging = static_cast<double *>(std::malloc(sizeof(double)));
  for (int axis = 0; axis < 2; axis++) {
    Range faces = cells_along(b, axis, 2, 3, 2, 2);
    sweep_faces<<<OVER(faces)>>>(faces, stride(b, 1 - axis), 0.25 * dt * b.width[1 - axis],
                                 b.velocity[axis], b.new_velocity[axis], b.volume_flux[axis]);
  }
  Range range = cells(b);
  (void)hipMemset(b.buffer, 0, sizeof(double));
  corrector<<<OVER(range)>>>(b, range, b.buffer);
  int collapsed = read_counter(b.buffer, staging);
  std::free(staging);
  return collapsed;
}
