// With an argument it deletes twice and reads past a vector.
#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

int main(int argc, char **) {
  std::map<std::string, std::shared_ptr<double>> table;
  std::thread([&] { table[std::string(100, 'k')] = std::make_shared<double>(1.5); }).join();
  try {
    std::vector<char> huge(std::size_t(1) << 60);
  } catch (const std::bad_alloc &) {
    std::cout << "too large\n";
  }
  std::vector<double> field(5);           // vector
  volatile double last = field[argc + 3]; // indexed
  double *buffer = new double[4];         // new
  delete[] buffer;                        // first
  if (argc > 1)
    delete[] buffer; // second
  return last;
}
