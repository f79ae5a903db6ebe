// Three kernels that each pass over their input once.
#include "softmax.hpp"

using callsign::Index;
using callsign::Shaped;

/// The tanh form. 0.5 (1 + tanh u) is 1 / (1 + e^-2u), which takes fewer steps.
template <class T, auto N>
auto gelu(Shaped<const T, N> x) {
  constexpr double slope = -2 * 0.7978845608028654;
  auto y = uninitialized_like(x);
  transform(
      y,
      [](auto v) { return v / (1 + callsign::exp(v * (T(slope) + T(slope * 0.044715) * v * v))); },
      x);
  return y;
}

template <class T, auto D>
auto softmax(Shaped<const T, callsign::dynamic, D> x) {
  auto y = uninitialized_like(x);
  for (Index row = 0; row < x.extent(0); ++row) {
    divide(y.row(row), exponentiate(y.row(row), x.row(row), max(x.row(row))));
  }
  return y;
}

template <class T, auto D>
auto layer_norm(Shaped<const T, callsign::dynamic, D> x, Shaped<const T, D> scale,
                Shaped<const T, D> shift) {
  auto y = uninitialized_like(x);
  const T share = 1 / static_cast<T>(x.extent(1));
  for (Index row = 0; row < x.extent(0); ++row) {
    const auto in = x.row(row);
    const T mean = sum(in) * share;
    const T variance =
        transform_sum([mean](auto v) { return (v - mean) * (v - mean); }, in) * share;
    const T gain = 1 / callsign::sqrt(variance + T(1e-5));
    transform(
        y.row(row), [=](auto v, auto a, auto b) { return (v - mean) * gain * a + b; }, in, scale,
        shift);
  }
  return y;
}

CALLSIGN_MODULE(registry) {
  registry.add_kernel("nn.gelu(x: T[n]) -> T[n] where T: f32 | f64", "gelu<T, n>");
  registry.add_kernel("nn.softmax(x: T[n,d]) -> T[n,d] where T: f32 | f64", "softmax<T, d>");
  registry.add_kernel(
      "nn.layer_norm(x: T[n,d], scale: T[d], shift: T[d]) -> T[n,d] where T: f32 | f64",
      "layer_norm<T, d>");
}
