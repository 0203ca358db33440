// The step of slab.c, in a file of its own so that it can be a shared library.
void smooth(double *cells, int width) {
  double next[64];
#pragma omp parallel for num_threads(2)
  for (int i = 1; i <= width; i++)
    next[i] = (cells[i - 1] + 2 * cells[i] + cells[i + 1]) / 4;
  for (int i = 1; i <= width; i++)
    cells[i] = next[i];
}
