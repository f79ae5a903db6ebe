#include <callsign/kernel.hpp>

CALLSIGN_MODULE(registry) {
  registry.add("stats.mean(x: f32[n]) -> f64", [](callsign::View<const float, 1> x) {
    double sum = 0;
    for (const float value : x) {
      sum += value;
    }
    return sum / static_cast<double>(x.size());
  });
}
