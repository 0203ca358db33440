// Several kinds of statement in few lines, as a sample to be damaged.
int sum(int n, int *a) {
  int s = 0;
#pragma omp parallel for reduction(+ : s)
  for (int i = 0; i < n; i += 2)
    switch (a[i]) {
    case 1:
      continue;
    default:
      s += sum(i, a + 1);
    }
  return s;
}
