/* Each marked loop says what %scope must find from the source alone. */
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define N 100
#define AT(i, j) ((i) * (n + 2) + (j))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define EACH(i) for (int i = 0; i < N; i++)

struct point {
  double x, y;
};

double a[N], b[N], grid[N][N], total;
int where[N];
double elsewhere(double);

static double square(double x) { return x * x; }
static void store(double *to, double value) { *to = value; }
static void add_to_total(double x) { total += x; }
static int fibonacci(int k) { return k < 2 ? k : fibonacci(k - 1) + fibonacci(k - 2); }
static double larger(double x, double y) { return x > y ? x : y; }

double scalars(int n) {
  int i, j, k = 0, count = 0, all = 1, last = 0, rounded = 0;
  double t, u, sum = 0, product = 1, least = 9, most = 0, kept = 0, previous = 0;
  for (i = 0; i < n; i++) { // yes private=i,t shared=a,b,n
    t = square(a[i]);
    b[i] = t;
  }
  for (i = 0; i < n; i++) { // yes +=sum,count *=product min=least max=most &&=all
    sum = a[i] + sum - b[i];
    product *= a[i];
    if (a[i] < least)
      least = a[i];
    most = MAX(most, b[i]);
    if (a[i] > 0)
      count++;
    all = all && a[i] > 0;
  }
  for (i = 0; i < n; i++) // yes max=most
    most = larger(most, fabs(a[i]));
  for (i = n - 1; i >= 0; i--) { // yes lastprivate=kept
    store(&kept, a[i]);
    b[i] = kept + fibonacci(i % 5);
  }
  sum += kept;
  for (i = 0; i < n; i++) { // yes private=i,j,u
    if (a[i] < 0)
      continue;
    assert(b[i] < 1e300);
    switch (where[i]) {
    case 0:
      u = 1;
      break;
    default:
      u = 2;
    }
    for (j = 0; j < n; j++)
      grid[i][j] = u;
  }
  for (i = 0; i < n; i++) { // no previous
    b[i] = previous;
    previous = a[i];
  }
  for (i = 0; i < n; i++) { // no sum
    sum += a[i];
    b[i] = sum;
  }
  for (i = 0; i < n; i++) // no sum
    sum = a[i] - sum;
  for (i = 0; i < n; i++) // no sum
    sum = sum * 2 + a[i];
  for (i = 0; i < n; i++) // no rounded
    rounded += a[i];
  for (i = 0; i < n; i++) // no last
    if (a[i] > 0)
      last = i;
  for (i = 0; i < n; i++) // no most,last
    if (a[i] > most) {
      most = a[i];
      last = i;
    }
  for (i = 0; i < n; i++) // no k
    if (a[i] > 0)
      b[k++] = a[i];
  for (i = 0; i < n; i++) { // no t
    for (j = 0; j < where[i]; j++)
      t = a[j];
    b[i] = t;
  }
  for (i = 0; i < n; i++) // no total
    add_to_total(a[i]);
  for (i = 0; i < n; i++) { // no calls
    static int calls;
    b[i] = calls++;
  }
  return sum + product + least + most + count + all + last + rounded;
}

double arrays(int n, int offset, double *restrict flat, struct point *restrict points) {
  double row[N], weights[2] = {0.5, 0};
  EACH(i) a[i] = b[i] * 2;       // yes shared=a,b
  for (int i = 1; i < n; i += 2) // yes shared=a
    a[i] = a[i - 1];
  for (int i = 0; i < N / 2; i++) // yes shared=a
    a[i] = a[i + N / 2];
  for (int i = 1; i <= n; i++) // yes shared=flat
    for (int j = 1; j <= n; j++)
      flat[AT(i, j)] = flat[AT(i, j - 1)];
  for (int i = 1; i < n; i++) // yes shared=points
    points[i].x = points[i - 1].y;
  for (int i = 0; i < n; i += 8) // yes shared=a
    for (int j = i; j < (i + 8 < n ? i + 8 : n); j++)
      a[j] += 1;
  for (int i = 0; i < N; i++) { // yes private=row
    row[0] = a[i];
    for (int j = 1; j < N; j++)
      row[j] = row[j - 1] + grid[i][j];
    b[i] = row[N - 1];
  }
  for (int i = 0; i < n; i++) { // yes firstprivate=weights
    weights[1] = a[i];
    b[i] = weights[0] * weights[1];
  }
  for (int i = 0; i < n; i++) { // yes shared=b
    double *own = malloc(2 * sizeof *own);
    own[0] = a[i];
    b[i] = own[0];
    free(own);
  }
  for (int i = 1; i < n; i++) // no a
    a[i] = a[i - 1] + 1;
  for (int i = 1; i < n; i++) // no a
    store(&a[i - 1], a[i]);
  for (int i = 0; i <= N / 2; i++) // no a
    a[i] = a[i + N / 2 - 1];
  for (int i = 1; i < N; i++) // no grid
    for (int j = 0; j < N - 1; j++)
      grid[i][j] = grid[i - 1][j + 1];
  for (int i = 1; i <= n; i++) // no flat
    for (int j = 1; j <= n; j++)
      flat[AT(i, j)] = flat[AT(i - 1, j)];
  for (int i = 1; i < N; i++) // no grid
    for (int j = 0; j < N; j++)
      grid[i][j] = grid[i][j - 1];
  for (int i = 0; i < n; i++) // no flat
    for (int j = 0; j <= n; j++)
      flat[i * n + j] = i;
  for (int i = 0; i < n; i++) // no a
    a[where[i]] += 1;
  for (int i = 0; i < n; i++) // no a
    a[i] = a[i + offset];
  for (int i = 0; i < 999; i++) // no a
    a[(unsigned char)i % N] = i;
  for (int i = 1; i < N; i++) // no grid
    memcpy(grid[i], grid[i - 1], sizeof grid[0]);
  double spare[N];
  for (int i = 0; i < N; i++) { // no spare
    for (int j = 0; j < i % 3; j++)
      spare[j] = a[i];
    b[i] = spare[1];
  }
  return b[0];
}

void obstacles(int n, double *x, double *y, double **rows) {
  for (int i = 0; i < n; i++) // no x,y
    x[i] = y[i];
  for (int i = 0; i < n; i++) // no rows
    rows[i][0] += 1;
  for (int i = 0; i < n; i++) // no
    if (a[i] < 0)
      break;
  for (int i = 0; i < n; i++) // no
    printf("%g\n", a[i]);
  for (int i = 0; i < n; i++) // no
    a[i] = rand();
  for (int i = 0; i < n; i++) // no
    a[i] = elsewhere(b[i]);
  for (int i = 0; i < n; i++) // no
    if (a[i] < 0)
      i++;
  while (n > 0) // no
    n--;
}

int steps_and_array_sums(int n, int k, int stride) {
  double sums[N] = {0}, tops[N] = {0};
  for (int i = 0; i < n; i++) // yes +=sums max=tops
    for (int j = 0; j < N; j++) {
      sums[j] += grid[i][j];
      tops[j] = MAX(tops[j], grid[i][j]);
    }
  for (int i = 0; i < n; i++) // yes shared=sums
    sums[i] += a[i];
  for (int i = 0; i < n; i++) // no sums
    for (int j = 1; j < N; j++)
      sums[j] += sums[j - 1];
  for (int i = 0; i < n; i++) { // no sums
    sums[0] += a[i];
    sums[1] *= a[i];
  }
  for (int i = 0; i < n; i++) { // yes linear=k shared=b
    b[k++] = a[i];
    b[k++] = -a[i];
  }
  for (int i = n; i > 0; i -= 2) // yes linear=k shared=b
    b[--k] = a[i];
  for (int i = 0; i < n; i++) // yes +=k
    k++;
  for (int i = 0; i < n; i++, b[0] = 0) // no
    a[i] = k++;
  for (int i = 0; i < n; i++) { // no b
    b[k + 1] = b[k];
    k++;
  }
  for (int i = n; i > 0; i--) // no b
    b[i + k++] = a[i];
  for (int i = 0; i < n; i++) // no k
    for (int j = 0; j < i; j++)
      b[k++] = a[j];
  for (int i = 0; i < n; i++) { // no k
    if (a[i] < 0)
      continue;
    b[k++] = a[i];
  }
  for (int i = 0; i < n; i++) { // no k
    b[k] = a[i];
    k += stride;
  }
  return k + sums[0] + tops[0];
}
