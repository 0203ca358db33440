// Uses whichever GPU it is given.
#include <hip/hip_runtime.h>

int main() {
  double *memory;
  return hipMalloc(&memory, 64) != hipSuccess || hipFree(memory) != hipSuccess;
}
