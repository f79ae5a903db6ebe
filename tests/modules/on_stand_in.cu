// For support/stand_in_driver.cpp alone, whose "device" memory this reads on the host. CUDA's
// runtime doesn't work with that driver, so its last error is left out.
#define cudaGetLastError() [] { return cudaSuccess; }()

#include <callsign/cuda.hpp>

#include <dlfcn.h>
#include <unistd.h>

#include <utility>

using callsign::DeviceArray;
using callsign::Index;
using Numbers = callsign::DeviceView<const float, 1>;

void fault() {
  reinterpret_cast<void (*)()>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), "stand_in_fault"))();
}

DeviceArray<float, 1> add(Numbers x, Numbers y) {
  auto sums = uninitialized_like(x);
  for (Index at = 0; at < x.size(); ++at) {
    sums.data()[at] = x.data()[at] + y.data()[at];
  }
  return sums;
}

struct Total {
  explicit Total(Index size) : sums(size) {}
  Numbers add(Numbers x) { return sums = ::add(sums, x); }
  void fail() { fault(); }

  DeviceArray<float, 1> sums;
};

CALLSIGN_MODULE(registry) {
  registry.add("add(x: f32[n], y: f32[n]) -> f32[n]", add);
  registry.add("add_pair(pair: tuple[f32[n], f32[n]]) -> f32[n]",
               [](std::pair<Numbers, Numbers> pair) { return add(pair.first, pair.second); });
  registry.add("first(x: f32[n]) -> f32", [](Numbers x) { return *x.data(); });
  registry.add("zeros(n: int) -> u8[n]", [](Index n) { return DeviceArray<std::uint8_t, 1>(n); });
  registry.add("pid() -> int", [] { return Index{getpid()}; });
  registry.add("fault() -> none", fault);
  registry.add_actor<Total, Index>("Total(size: int)")
      .method("add(x: f32[n]) -> f32[n]", &Total::add)
      .method("fail() -> none", &Total::fail);
}
