#include <cstdio>
#include <vector>

int main(int argc, char **) {
  std::vector<long> values(1000, 2);
  long *data = values.data(), sum = 0;
  if (argc > 1) {
#pragma omp target teams distribute parallel for map(to : data[0 : 1000]) reduction(+ : sum)
    for (int i = 0; i < 1000; i++)
      sum += data[i];
  } else {
#pragma omp target teams distribute parallel for map(to : data[0 : 1000]) map(tofrom : sum)
    for (int i = 0; i < 1000; i++)
      sum += data[i]; // no reduction
  }
  std::printf("sum %ld\n", sum);
}
