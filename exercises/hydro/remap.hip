// The remap, which takes the gas from the moved mesh back to the fixed one, an axis at a time.
#include "block.h"

// What a sweep along one axis works with.
struct Sweep {
  // Strides to the next cell along the axis, and across it.
  int along, across;
  double cell_volume;
  const double *volume_flux;
  // The other axis's, as long as that is still to be swept.
  const double *later_flux;
  double *mass_flux;
};

static Sweep sweep_for(const Block &b, int axis, bool first) {
  return {stride(b, axis),
          stride(b, 1 - axis),
          b.width[0] * b.width[1],
          b.volume_flux[axis],
          first ? b.volume_flux[1 - axis] : nullptr,
          b.mass_flux[axis]};
}

__device__ double volume_after(const Sweep &s, int c) {
  return s.cell_volume + (s.later_flux ? s.later_flux[c + s.across] - s.later_flux[c] : 0);
}

// The value carried out of `donor`, to second order where that makes no new extreme.
// `step` points downwind; `share` is how much of the donor leaves.
__device__ double carried(const double *values, int donor, int step, double share, double courant) {
  double here = values[donor], behind = here - values[donor - step],
         ahead = values[donor + step] - here;
  if (behind * ahead <= 0)
    return here;
  double blend = ((1 + courant) * fabs(behind) + (2 - courant) * fabs(ahead)) / 6;
  return here + (1 - share) * copysign(fmin(fmin(fabs(behind), fabs(ahead)), blend), ahead);
}

__global__ void face_fluxes(Sweep s, Range range, const double *density, const double *energy,
                            double *energy_flux) {
  int f = my_offset(range);
  if (f < 0)
    return;
  double swept = s.volume_flux[f];
  int donor = swept > 0 ? f - s.along : f, step = swept > 0 ? s.along : -s.along;
  double volume = volume_after(s, donor) + (s.volume_flux[donor + s.along] - s.volume_flux[donor]);
  double courant = fabs(swept) / volume;
  double mass = swept * carried(density, donor, step, courant, courant);
  s.mass_flux[f] = mass;
  energy_flux[f] =
      mass * carried(energy, donor, step, fabs(mass) / (density[donor] * volume), courant);
}

__global__ void update_cells(Sweep s, Range range, double *density, double *energy,
                             const double *energy_flux) {
  int c = my_offset(range), next = c + s.along;
  if (c < 0)
    return;
  double volume = volume_after(s, c);
  double old_mass = density[c] * (volume + (s.volume_flux[next] - s.volume_flux[c]));
  double mass = old_mass + (s.mass_flux[c] - s.mass_flux[next]);
  energy[c] = (energy[c] * old_mass + (energy_flux[c] - energy_flux[next])) / mass;
  density[c] = mass / volume;
}

// Needs the halos of density and energy.
extern "C" void remap_cells(const Block &b, int axis, bool first) {
  Sweep s = sweep_for(b, axis, first);
  Range faces = cells_along(b, axis, 0, 1), range = cells(b);
  face_fluxes<<<OVER(faces)>>>(s, faces, b.density, b.energy, b.work[0]);
  update_cells<<<OVER(range)>>>(s, range, b.density, b.energy, b.work[0]);
}

__global__ void cell_masses(Sweep s, Range range, const double *density, double *mass) {
  int c = my_offset(range);
  if (c >= 0)
    mass[c] = density[c] * volume_after(s, c);
}

// The mass that goes from node `n` to the next: the mean over the four faces around that edge.
__global__ void node_fluxes(Sweep s, Range range, double *flux) {
  int n = my_offset(range), side = n - s.across;
  const double *f = s.mass_flux;
  if (n >= 0)
    flux[n] = 0.25 * ((f[n] + f[side]) + (f[n + s.along] + f[side + s.along]));
}

// A node's mass after the sweep.
__global__ void node_masses(Sweep s, Range range, const double *m, double *mass) {
  int n = my_offset(range), side = n - s.across;
  if (n >= 0)
    mass[n] = 0.25 * ((m[n] + m[side]) + (m[n - s.along] + m[side - s.along]));
}

// The momentum that goes from node `n` to the next, for both components.
__global__ void momentum_fluxes(Block b, Range range, int along, const double *flux,
                                const double *mass, double *flux_x, double *flux_y) {
  int n = my_offset(range);
  if (n < 0)
    return;
  double moved = flux[n];
  int donor = moved < 0 ? n + along : n, step = moved < 0 ? -along : along;
  double share = fabs(moved) / (mass[donor] + (flux[donor] - flux[donor - along]));
  flux_x[n] = moved * carried(b.new_velocity[0], donor, step, share, share);
  flux_y[n] = moved * carried(b.new_velocity[1], donor, step, share, share);
}

__global__ void update_nodes(Block b, Range range, int along, const double *flux,
                             const double *mass, const double *flux_x, const double *flux_y) {
  int n = my_offset(range), back = n - along;
  if (n < 0)
    return;
  double *u = b.new_velocity[0], *v = b.new_velocity[1];
  double now = mass[n], before = now + (flux[n] - flux[back]);
  u[n] = (u[n] * before + (flux_x[back] - flux_x[n])) / now;
  v[n] = (v[n] * before + (flux_y[back] - flux_y[n])) / now;
}

// Needs the halos of density, this axis's mass flux and the new velocity.
extern "C" void remap_nodes(const Block &b, int axis, bool first) {
  Sweep s = sweep_for(b, axis, first);
  // The old velocity has served for this step, so its arrays hold the fluxes.
  double *flux = b.work[1], *mass = b.work[2], *flux_x = b.velocity[0], *flux_y = b.velocity[1];
  Range around = cells_along(b, axis, 2, 2, 1, 1), edges = cells_along(b, axis, 2, 2, 0, 1);
  Range donors = cells_along(b, axis, 1, 2, 0, 1), inner = cells_along(b, axis, 1, 1, 0, 1);
  Range nodes = cells(b, 0, 1, 0, 1);
  cell_masses<<<OVER(around)>>>(s, around, b.density, b.work[0]);
  node_fluxes<<<OVER(edges)>>>(s, edges, flux);
  node_masses<<<OVER(donors)>>>(s, donors, b.work[0], mass);
  momentum_fluxes<<<OVER(inner)>>>(b, inner, s.along, flux, mass, flux_x, flux_y);
  update_nodes<<<OVER(nodes)>>>(b, nodes, s.along, flux, mass, flux_x, flux_y);
}

extern "C" void keep_velocity(const Block &b) {
  size_t bytes = sizeof(double) * (b.cells[0] + 5) * (b.cells[1] + 5);
  for (int axis = 0; axis < 2; axis++)
    (void)hipMemcpy(b.velocity[axis], b.new_velocity[axis], bytes, hipMemcpyDeviceToDevice);
}
