// What the GPU test programs share. Each has named cases, and runs those on its command line.
#pragma once
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#define EXPECT(...) expect(__VA_ARGS__, #__VA_ARGS__, __LINE__)
#define OK(call) EXPECT((call) == hipSuccess)
#define CASE(name)                                                                                 \
  static void name();                                                                              \
  static Case name##_case(#name, name);                                                            \
  static void name()

inline int failures = 0;

inline void expect(bool holds, const char *what, int line) {
  if (!holds && failures++ < 20)
    printf("line %d: expected %s\n", line, what);
}

struct Case {
  const char *name;
  void (*run)();
  static inline std::vector<Case *> all;
  Case(const char *name, void (*run)()) : name(name), run(run) { all.push_back(this); }
};

// Device memory that starts as a copy of a vector.
template <class T> struct Array {
  T *data;
  size_t count;
  Array(const std::vector<T> &values) : count(values.size()) {
    OK(hipMalloc(&data, count * sizeof(T)));
    OK(hipMemcpy(data, values.data(), count * sizeof(T), hipMemcpyHostToDevice));
  }
  explicit Array(size_t count) : Array(std::vector<T>(count)) {}
  Array(const Array &) = delete;
  ~Array() { OK(hipFree(data)); }
  std::vector<T> read() const {
    std::vector<T> values(count);
    OK(hipGetLastError());
    OK(hipMemcpy(values.data(), data, count * sizeof(T), hipMemcpyDeviceToHost));
    return values;
  }
  template <class Formula> bool is(Formula formula) const {
    std::vector<T> values = read();
    for (int i = 0; i < (int)count; i++)
      if (values[i] != (T)formula(i))
        return printf("element %d is %g, not %g\n", i, (double)values[i], (double)formula(i)),
               false;
    return true;
  }
};

template <class T> std::vector<T> ramp(int count) {
  std::vector<T> values(count);
  for (int i = 0; i < count; i++)
    values[i] = i;
  return values;
}

__device__ inline int global_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

int main(int argc, char **argv) {
  int ran = 0;
  for (Case *each : Case::all) {
    bool wanted = argc == 1;
    for (int i = 1; i < argc; i++)
      wanted |= !strcmp(argv[i], each->name);
    if (wanted) {
      int before = failures;
      each->run();
      hipDeviceSynchronize();
      printf("%s %s\n", failures == before ? "ok" : "FAILED", each->name);
      ran++;
    }
  }
  return failures != 0 || ran == 0;
}
