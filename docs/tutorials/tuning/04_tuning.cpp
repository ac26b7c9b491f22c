// Calls a kernel that was tuned and then built ahead of time. The operator is in closest.cpp, and the three
// steps are in CMakeLists.txt. The schedule that won shows in closest.weft/closest.host.loops, in the build
// folder.

#include <iostream>
#include <vector>

#include "closest.h"

int main() {
  std::vector<float> levels(16);
  std::vector<float> values(4096);
  std::vector<int32_t> positions(values.size());
  for (size_t i = 0; i < levels.size(); ++i) levels[i] = 10.F * static_cast<float>(i);
  for (size_t i = 0; i < values.size(); ++i) values[i] = levels[i % 16] + (i % 3 == 0 ? 4.F : -4.F);

  const weft_tensor x = {values.data(), WEFT_F32, 1, {4096}};
  const weft_tensor table = {levels.data(), WEFT_F32, 1, {16}};
  weft_tensor y = {positions.data(), WEFT_I32, 1, {4096}};
  if (closest_run(nullptr, &x, &table, &y) != WEFT_OK) {
    std::cerr << weft_last_error() << "\n";
    return 1;
  }
  for (size_t i = 0; i < positions.size(); ++i) {
    if (positions[i] != static_cast<int32_t>(i % 16)) return 1;
  }
  std::cout << "all " << positions.size() << " values found their level\n";
}
