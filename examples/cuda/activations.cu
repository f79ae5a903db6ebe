#include "rows.cuh"

CALLSIGN_MODULE(registry) {
  registry.add_kernel("nn.softmax(x: T[n,d]) -> T[n,d] where T: f32 | f64", "softmax<T, d>");
  registry.add_kernel(
      "nn.layer_norm(x: T[n,d], scale: T[d], shift: T[d]) -> T[n,d] where T: f32 | f64",
      "layer_norm<T, d>");
}
