// One step of SGD on a network of three layers, with ReLU and softmax cross-entropy.
#include "softmax.hpp"

#include <tuple>

using callsign::Array;
using callsign::dynamic;
using callsign::Index;
using callsign::Shaped;

template <class T>
using Matrix = callsign::View<const T, 2>;
template <class T>
using Vector = callsign::View<const T, 1>;

/// x w + b, and then at least `floor`.
template <class T>
Array<T, 2> layer(Matrix<T> x, Matrix<T> w, Vector<T> b, T floor) {
  auto y = Array<T, 2>::uninitialized(x.extent(0), w.extent(1));
  matmul(y, x, w);
  for (Index row = 0; row < y.extent(0); ++row) {
    transform(
        y.row(row), [floor](auto v, auto bias) { return v + bias < floor ? floor : v + bias; },
        y.row(row), b);
  }
  return y;
}

/// From the gradient at a layer's output to that before the ReLU which made its input, `x`.
template <class T>
Array<T, 2> backward(Matrix<T> x, Matrix<T> w, Matrix<T> gradient) {
  auto earlier = uninitialized_like(x);
  matmul(earlier, gradient, transposed(w));
  transform(
      earlier, [](auto slope, auto active) { return active > 0 ? slope : 0; }, earlier, x);
  return earlier;
}

template <class T>
Array<T, 2> next_weights(Matrix<T> x, Matrix<T> w, Matrix<T> gradient, T step) {
  auto next = copy_of(w);
  matmul(next, transposed(x), gradient, -step, 1);
  return next;
}

template <class T>
Array<T, 1> next_bias(Vector<T> b, Matrix<T> gradient, T step) {
  auto next = copy_of(b);
  for (Index row = 0; row < gradient.extent(0); ++row) {
    transform(
        next, [step](auto bias, auto slope) { return bias - step * slope; }, next,
        gradient.row(row));
  }
  return next;
}

/// Only the number of classes is a constant. It is the one extent that is shorter than a few
/// vectors, and with the others left to run time, the three layers share their code.
template <class T, auto Classes>
auto mlp_step(Matrix<T> x, Vector<Index> labels, Matrix<T> w1, Vector<T> b1, Matrix<T> w2,
              Vector<T> b2, Matrix<T> w3, Vector<T> b3, double rate) {
  const Index batch = x.extent(0);
  const auto h1 = layer<T>(x, w1, b1, 0);
  const auto h2 = layer<T>(h1, w2, b2, 0);
  const auto g3 = layer<T>(h2, w3, b3, -static_cast<T>(__builtin_inf()));
  const Shaped<T, dynamic, Classes> scores(g3.data(), g3.shape());
  double loss = 0;
  for (Index row = 0; row < batch; ++row) {
    const Index label = labels[row];
    if (label < 0 || label >= scores.extent(1)) {
      throw "a label is not the number of a class";
    }
    const T highest = max(scores.row(row));
    loss += highest - scores(row, label);
    const T total = exponentiate(scores.row(row), scores.row(row), highest);
    loss += callsign::log(total);
    divide(scores.row(row), total);
    scores(row, label) -= 1;
  }
  const auto g2 = backward<T>(h2, w3, g3);
  const auto g1 = backward<T>(h1, w2, g2);
  const auto step = static_cast<T>(rate / static_cast<double>(batch));
  return std::tuple(loss / static_cast<double>(batch), next_weights<T>(x, w1, g1, step),
                    next_bias<T>(b1, g1, step), next_weights<T>(h1, w2, g2, step),
                    next_bias<T>(b2, g2, step), next_weights<T>(h2, w3, g3, step),
                    next_bias<T>(b3, g3, step));
}

CALLSIGN_MODULE(registry) {
  registry.add_kernel(
      "nn.mlp_step(x: T[n,d], labels: i64[n], w1: T[d,a], b1: T[a], w2: T[a,b], b2: T[b],"
      "            w3: T[b,c], b3: T[c], rate: float = 0.1)"
      "  -> tuple[float, T[d,a], T[a], T[a,b], T[b], T[b,c], T[c]] where T: f32 | f64",
      "mlp_step<T, c>");
}
