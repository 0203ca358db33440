#include <stdio.h>

int main(void) {
  int spread[200] = {0}, sums[4] = {1, 2, 3, 4}, next = 1;
  for (int i = 0; i < 90; i++) { // spreads
    spread[next] = i;
    next += 2;
    for (int j = 0; j < 4; j++)
      sums[j] += i * j;
  }
  printf("%d %d %d %d\n", next, spread[101], sums[0], sums[3]);
}
