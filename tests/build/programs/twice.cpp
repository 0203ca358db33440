#include <vector>

extern "C" int twice(int value) { return std::vector<int>(2, value).size() * value; }
