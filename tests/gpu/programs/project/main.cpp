// Host code alone, for any C++ compiler.
#include <hip/hip_runtime.h>

#include <cstdio>

void reverse(int *values, int count);

int main() {
  int host[4] = {1, 2, 3, 4}, *device;
  hipMalloc(&device, sizeof host);
  hipMemcpy(device, host, sizeof host, hipMemcpyHostToDevice);
  reverse(device, 4); // call
  hipMemcpy(host, device, sizeof host, hipMemcpyDeviceToHost);
  printf("%d %d\n", host[0], host[3]);
}
