#include <stdexcept>
#include <vector>

int main(int argc, char **) {
  std::vector<int> squares{1, 4, 9}; // @main
  if (argc > 1) {
    throw std::runtime_error("no good"); // @throw
  }
  return squares.size() - 3; // @return
}
