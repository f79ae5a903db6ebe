// Kernels that each show one building block, for tests/python/test_kernels.py.
#include <callsign/kernel.hpp>

using callsign::Array;
using callsign::Index;
using callsign::View;

/// Rows of exp, log, tanh and sqrt; then of the same, one number at a time.
template <class T>
auto functions(View<const T, 1> x) {
  Array<T, 2> y(8, x.size());
  transform(
      y.row(0), [](auto v) { return callsign::exp(v); }, x);
  transform(
      y.row(1), [](auto v) { return callsign::log(v); }, x);
  transform(
      y.row(2), [](auto v) { return callsign::tanh(v); }, x);
  transform(
      y.row(3), [](auto v) { return callsign::sqrt(v); }, x);
  for (Index at = 0; at < x.size(); ++at) {
    y(4, at) = callsign::exp(x[at]);
    y(5, at) = callsign::log(x[at]);
    y(6, at) = callsign::tanh(x[at]);
    y(7, at) = callsign::sqrt(x[at]);
  }
  return y;
}

template <class T>
auto reductions(View<const T, 1> x) {
  callsign::ShapedArray<T, 4> y;
  y[0] = sum(x);
  y[1] = dot(x, x);
  y[2] = max(x);
  y[3] = min(x);
  return y;
}

/// Half the product, plus beta times a matrix of ones.
template <class T>
auto product(View<const T, 2> a, View<const T, 2> b, bool flip_a, bool flip_b, double beta) {
  auto c = Array<T, 2>::uninitialized(a.extent(flip_a ? 1 : 0), b.extent(flip_b ? 0 : 1));
  for (T& element : c) {
    element = beta == 0 ? static_cast<T>(__builtin_nan("")) : 1;
  }
  matmul(c, flip_a ? transposed(a) : a, flip_b ? transposed(b) : b, T(0.5), static_cast<T>(beta));
  return c;
}

CALLSIGN_MODULE(registry) {
  registry.add_kernel("functions(x: T[n]) -> T[8,n] where T: f32 | f64", "functions<T>");
  registry.add_kernel("reductions(x: T[n]) -> T[4] where T: f32 | f64", "reductions<T>");
  registry.add_kernel(
      "product(a: T[_,_], b: T[_,_], flip_a: bool, flip_b: bool, beta: float) -> T[_,_]"
      " where T: f32 | f64",
      "product<T>");
  registry.add("zeros(n: int) -> u8[n]", [](Index n) {
    for (std::uint8_t& byte : Array<std::uint8_t, 1>::uninitialized(n)) {
      byte = 1;
    }
    return Array<std::uint8_t, 1>(n);
  });
}
