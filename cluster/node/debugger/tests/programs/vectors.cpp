#include <string>
#include <vector>

extern "C" int hold();

struct Base {
  int id = 4;
};

class Cell : public Base {
  double mass = 1.5;
};

static double weigh(double mass) {
  return 2 * mass; // @weigh
}

int main() {
  std::vector<double> masses{1, 2, 3};
  std::string name = "größe";
  Cell cell;
  hold();
  return weigh(masses[1]) + cell.id;
}
