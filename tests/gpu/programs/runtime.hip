// The host's functions. It holds on any device.
#include "support.h"

__global__ void add(int *values, int amount) { values[global_index()] += amount; }

CASE(pinned_managed_and_registered_memory) {
  int *pinned, *managed, *mapped;
  std::vector<int> own(1024);
  OK(hipHostMalloc((void **)&pinned, 256, hipHostMallocMapped));
  OK(hipMallocManaged(&managed, 256));
  OK(hipHostRegister(own.data(), 4096, hipHostRegisterMapped));
  OK(hipHostGetDevicePointer((void **)&mapped, own.data(), 0));
  memset(pinned, 0, 256), memset(managed, 0, 256);
  for (int *values : {pinned, managed, mapped})
    add<<<1, 64>>>(values, 3);
  OK(hipDeviceSynchronize());
  EXPECT(pinned[63] == 3 && managed[63] == 3 && own[63] == 3);
  hipPointerAttribute_t attributes;
  OK(hipPointerGetAttributes(&attributes, managed + 1));
  EXPECT(attributes.type == hipMemoryTypeManaged);
  OK(hipHostFree(pinned));
  OK(hipFree(managed));
  OK(hipHostUnregister(own.data()));
}

CASE(pitched_copies_and_fills) {
  std::vector<int> rows = ramp<int>(15), back(15);
  int *device;
  size_t pitch;
  OK(hipMallocPitch((void **)&device, &pitch, 20, 3));
  OK(hipMemcpy2D(device, pitch, rows.data(), 20, 20, 3, hipMemcpyHostToDevice));
  OK(hipMemset2D(device + 1, pitch, 0xff, 4, 2));
  OK(hipMemcpy2D(back.data(), 20, device, pitch, 20, 3, hipMemcpyDeviceToHost));
  rows[1] = rows[6] = -1;
  EXPECT(back == rows);
  OK(hipFree(device));
}

CASE(chunks_of_one_buffer_in_several_streams) {
  const int chunk = 640, bytes = chunk * sizeof(int);
  hipStream_t streams[3];
  int *host, *device;
  OK(hipHostMalloc((void **)&host, 3 * bytes, 0));
  OK(hipMalloc(&device, 3 * bytes));
  for (int k = 0; k < 3; k++) {
    OK(hipStreamCreateWithFlags(&streams[k], hipStreamNonBlocking));
    for (int i = 0; i < chunk; i++)
      host[k * chunk + i] = i;
    OK(hipMemcpyAsync(device + k * chunk, host + k * chunk, bytes, hipMemcpyHostToDevice,
                      streams[k]));
    add<<<chunk / 64, 64, 0, streams[k]>>>(device + k * chunk, k);
    OK(hipMemcpyAsync(host + k * chunk, device + k * chunk, bytes, hipMemcpyDeviceToHost,
                      streams[k]));
  }
  for (int k = 0; k < 3; k++) {
    OK(hipStreamSynchronize(streams[k]));
    EXPECT(host[k * chunk] == k && host[k * chunk + chunk - 1] == chunk - 1 + k);
    OK(hipStreamDestroy(streams[k]));
  }
  OK(hipHostFree(host));
  OK(hipFree(device));
}

CASE(events_order_streams_and_time_them) {
  hipStream_t one, other;
  hipEvent_t start, copied, stop;
  int *host, *device, noticed = 0;
  for (hipStream_t *stream : {&one, &other})
    OK(hipStreamCreate(stream));
  for (hipEvent_t *event : {&start, &copied, &stop})
    OK(hipEventCreate(event));
  OK(hipHostMalloc((void **)&host, 256, 0));
  memset(host, 0, 256);
  OK(hipEventRecord(start, one));
  OK(hipMallocAsync((void **)&device, 256, one));
  OK(hipMemcpyAsync(device, host, 256, hipMemcpyHostToDevice, one));
  OK(hipEventRecord(copied, one));
  OK(hipStreamWaitEvent(other, copied, 0));
  add<<<1, 64, 0, other>>>(device, 5);
  OK(hipMemcpyAsync(host, device, 256, hipMemcpyDeviceToHost, other));
  OK(hipFreeAsync(device, other));
  OK(hipLaunchHostFunc(other, [](void *flag) { *(int *)flag = 1; }, &noticed));
  OK(hipEventRecord(stop, other));
  while (hipEventQuery(stop) == hipErrorNotReady) {
  }
  float milliseconds = 0;
  OK(hipEventElapsedTime(&milliseconds, start, stop));
  EXPECT(host[63] == 5 && noticed == 1 && milliseconds > 0);
}

__global__ void __launch_bounds__(128) bounded() {}

CASE(error_codes) {
  void *pointer = nullptr;
  int count = 0;
  OK(hipGetDeviceCount(&count));
  EXPECT(hipSetDevice(count) == hipErrorInvalidDevice);
  EXPECT(hipMalloc(&pointer, size_t(1) << 50) == hipErrorOutOfMemory);
  EXPECT(hipFree(&count) == hipErrorInvalidValue);
  EXPECT(hipPeekAtLastError() == hipErrorInvalidValue && hipGetLastError() == hipErrorInvalidValue);
  OK(hipGetLastError());
  OK(hipFree(nullptr));
  EXPECT(!strcmp(hipGetErrorString(hipErrorInvalidValue), "invalid argument"));
  bounded<<<1, 256>>>();
  EXPECT(hipGetLastError() != hipSuccess);
  add<<<1, 1025>>>(nullptr, 0);
  EXPECT(hipGetLastError() != hipSuccess);
  add<<<0, 64>>>(nullptr, 0);
  EXPECT(hipGetLastError() != hipSuccess);
}

CASE(device_queries) {
  hipDeviceProp_t device;
  size_t before, during, total;
  int threads = 0;
  OK(hipGetDeviceProperties(&device, 0));
  OK(hipDeviceGetAttribute(&threads, hipDeviceAttributeMaxThreadsPerBlock, 0));
  EXPECT(threads == 1024 && device.maxThreadsDim[1] == 1024 &&
         device.sharedMemPerBlock >= 48 << 10);
  OK(hipMemGetInfo(&before, &total));
  Array<double> held(1 << 19);
  OK(hipMemGetInfo(&during, &total));
  EXPECT(before - during >= 4 << 20 && total == device.totalGlobalMem);
}
