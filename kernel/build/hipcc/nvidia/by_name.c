/* HIP's common functions on CUDA's runtime, for Fortran and Rust, which call them by name.
   Their arguments, flags and usual error codes have the same values in both. */
#include <stddef.h>
#include <stdio.h>

typedef struct {
  unsigned x, y, z;
} dim3;
typedef void *any;
typedef unsigned flags;

enum { TO_DEVICE = 1, TO_HOST = 2, WITHIN_DEVICE = 3 };
/* The flags above these ask for kinds of coherence that CUDA does not tell apart. */
enum { PINNING_FLAGS = 7 };

#define LIST(...) __VA_ARGS__
#define AS(Result, hip, cuda, parameters, arguments)                                               \
  Result cuda parameters;                                                                          \
  Result hip parameters { return cuda arguments; }
#define SAME(name, parameters, arguments) AS(int, hip##name, cuda##name, parameters, arguments)
#define SAME_0(name) SAME(name, (void), ())
#define SAME_1(name, A) SAME(name, (A a), (a))
#define SAME_2(name, A, B) SAME(name, (A a, B b), (a, b))
#define SAME_3(name, A, B, C) SAME(name, (A a, B b, C c), (a, b, c))
#define SAME_4(name, A, B, C, D) SAME(name, (A a, B b, C c, D d), (a, b, c, d))
#define WITH_ASYNC(name, parameters, arguments)                                                    \
  SAME(name, parameters, arguments)                                                                \
  SAME(name##Async, (LIST parameters, any stream), (LIST arguments, stream))
#define DIRECTED(name, kind)                                                                       \
  int hipMemcpy##name(any to, any from, size_t n) { return cudaMemcpy(to, from, n, kind); }        \
  int hipMemcpy##name##Async(any to, any from, size_t n, any stream) {                             \
    return cudaMemcpyAsync(to, from, n, kind, stream);                                             \
  }

/* clang-format off */
SAME_0(GetLastError) SAME_0(PeekAtLastError) SAME_0(DeviceSynchronize) SAME_0(DeviceReset)
AS(const char *, hipGetErrorName, cudaGetErrorName, (int error), (error))
AS(const char *, hipGetErrorString, cudaGetErrorString, (int error), (error))
SAME_1(GetDeviceCount, any) SAME_1(GetDevice, any) SAME_1(SetDevice, int)
SAME_1(RuntimeGetVersion, any) SAME_1(DriverGetVersion, any) SAME_3(DeviceGetPCIBusId, any, int, int)

SAME_2(MemGetInfo, any, any) SAME_4(MallocPitch, any, any, size_t, size_t)
SAME_3(MallocManaged, any, size_t, flags) SAME_2(MallocHost, any, size_t) SAME_1(FreeHost, any)
SAME_3(HostAlloc, any, size_t, flags) SAME_3(HostRegister, any, size_t, flags)
SAME_1(HostUnregister, any) SAME_3(HostGetDevicePointer, any, any, flags)
WITH_ASYNC(Malloc, (any pointer, size_t n), (pointer, n))
WITH_ASYNC(Free, (any pointer), (pointer))
WITH_ASYNC(Memset, (any to, int byte, size_t n), (to, byte, n))
WITH_ASYNC(Memset2D, (any to, size_t pitch, int byte, size_t width, size_t height),
           (to, pitch, byte, width, height))
WITH_ASYNC(Memcpy, (any to, any from, size_t n, int kind), (to, from, n, kind))
WITH_ASYNC(Memcpy2D, (any to, size_t to_pitch, any from, size_t from_pitch, size_t width,
                      size_t height, int kind), (to, to_pitch, from, from_pitch, width, height, kind))
DIRECTED(HtoD, TO_DEVICE) DIRECTED(DtoH, TO_HOST) DIRECTED(DtoD, WITHIN_DEVICE)

SAME_1(StreamCreate, any) SAME_2(StreamCreateWithFlags, any, flags) SAME_1(StreamDestroy, any)
SAME_1(StreamSynchronize, any) SAME_1(StreamQuery, any) SAME_3(StreamWaitEvent, any, any, flags)
SAME_1(EventCreate, any) SAME_2(EventCreateWithFlags, any, flags) SAME_1(EventDestroy, any)
SAME_2(EventRecord, any, any) SAME_1(EventSynchronize, any) SAME_1(EventQuery, any)
SAME_3(EventElapsedTime, any, any, any) SAME_3(LaunchHostFunc, any, any, any)
SAME(LaunchKernel, (any kernel, dim3 grid, dim3 block, any arguments, size_t shared, any stream),
     (kernel, grid, block, arguments, shared, stream))
    /* clang-format on */

    int hipInit(flags unused) {
  return cudaFree(NULL);
}
int hipHostMalloc(any pointer, size_t n, flags kind) {
  return cudaHostAlloc(pointer, n, kind & PINNING_FLAGS);
}
int hipHostFree(any pointer) { return cudaFreeHost(pointer); }

int hipMemcpyWithStream(any to, any from, size_t n, int kind, any stream) {
  int error = cudaMemcpyAsync(to, from, n, kind, stream);
  return error ? error : cudaStreamSynchronize(stream);
}

/* How `cudaDeviceProp` has begun since CUDA 10, with room for the rest. */
typedef struct {
  char name[256], identifiers[32];
  size_t memory;
  char rest[4096];
} Properties;
int cudaGetDeviceProperties(Properties *out, int device);

int hipDeviceGet(int *device, int ordinal) {
  Properties found;
  *device = ordinal;
  return cudaGetDeviceProperties(&found, ordinal);
}

int hipDeviceGetName(char *name, int length, int device) {
  Properties found = {""};
  int error = cudaGetDeviceProperties(&found, device);
  snprintf(name, length, "%s", found.name);
  return error;
}

int hipDeviceTotalMem(size_t *bytes, int device) {
  Properties found = {""};
  int error = cudaGetDeviceProperties(&found, device);
  *bytes = found.memory;
  return error;
}
