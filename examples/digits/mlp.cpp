// Trains a d-H-64-10 network with ReLU, softmax cross-entropy and minibatch SGD.
//
// The worker compiles `train` once for each pair of widths that it is called with. Every inner
// loop then has a constant length, and becomes vector instructions for that worker's CPU.
#include <callsign/module.hpp>

#include <algorithm>
#include <array>
#include <cmath>

namespace mlp {

using callsign::Index;

constexpr Index second_width = 64;
constexpr Index classes = 10;
constexpr Index batch = 16;
/// Rows 0, 5, 10 and so on are scored, and never trained on.
constexpr Index held_out_every = 5;

template <Index Width>
using Row = std::array<float, Width>;
template <Index Width>
using Batch = std::array<Row<Width>, batch>;

/// A linear congruential generator: the same numbers with every standard library.
class Random {
 public:
  explicit Random(Index seed) : state_(static_cast<std::uint64_t>(seed)) {}

  Index below(Index limit) {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return static_cast<Index>(state_ >> 33U) % limit;
  }

  float between(float low, float high) {
    return low + (high - low) * static_cast<float>(below(1 << 24)) * 0x1p-24F;
  }

 private:
  std::uint64_t state_;
};

template <Index Width>
void add_scaled(Row<Width>& sum, float scale, const Row<Width>& row) {
#pragma omp simd
  for (std::size_t at = 0; at < Width; ++at) {
    sum[at] += scale * row[at];
  }
}

template <Index Width>
float dot(const Row<Width>& a, const Row<Width>& b) {
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (std::size_t at = 0; at < Width; ++at) {
    sum += a[at] * b[at];
  }
  return sum;
}

template <Index In, Index Out>
struct Layer {
  void initialise(Random& random) {
    const float limit = std::sqrt(6.0F / In);
    for (Row<Out>& row : weights) {
      std::generate(row.begin(), row.end(), [&] { return random.between(-limit, limit); });
    }
  }

  void forward(const Row<In>& input, Row<Out>& output, bool relu) const {
    Row<Out> sum = bias;
    for (std::size_t in = 0; in < In; ++in) {
      add_scaled<Out>(sum, input[in], weights[in]);
    }
    std::transform(sum.begin(), sum.end(), output.begin(),
                   [&](float value) { return relu ? std::max(value, 0.0F) : value; });
  }

  /// The gradient at this layer's input, which came out of a ReLU.
  void backward(const Row<In>& input, const Row<Out>& gradient, Row<In>& earlier) const {
    for (std::size_t in = 0; in < In; ++in) {
      earlier[in] = input[in] > 0 ? dot<Out>(weights[in], gradient) : 0;
    }
  }

  void descend(const Batch<In>& inputs, const Batch<Out>& gradients, std::size_t rows, float step) {
    for (std::size_t row = 0; row < rows; ++row) {
      add_scaled<Out>(bias, -step, gradients[row]);
      for (std::size_t in = 0; in < In; ++in) {
        add_scaled<Out>(weights[in], -step * inputs[row][in], gradients[row]);
      }
    }
  }

  alignas(64) std::array<Row<Out>, In> weights{};
  alignas(64) Row<Out> bias{};
};

template <Index Inputs, Index Hidden>
class Network {
 public:
  explicit Network(Random& random) {
    first_.initialise(random);
    second_.initialise(random);
    last_.initialise(random);
  }

  /// The probability of each class. Keeps the activations in place `row` of the batch.
  const Row<classes>& predict(const float* image, std::size_t row = 0) {
    std::copy_n(image, Inputs, inputs_[row].begin());
    first_.forward(inputs_[row], hidden_[row], true);
    second_.forward(hidden_[row], features_[row], true);
    Row<classes>& scores = outputs_[row];
    last_.forward(features_[row], scores, false);
    const float highest = *std::max_element(scores.begin(), scores.end());
    float total = 0;
    for (float& score : scores) {
      score = std::exp(score - highest);
      total += score;
    }
    for (float& score : scores) {
      score /= total;
    }
    return scores;
  }

  /// One step of SGD on at most `batch` of the rows of `x`.
  void step(callsign::Shaped<const float, callsign::dynamic, Inputs> x, const Index* labels,
            const Index* chosen, std::size_t rows, float rate) {
    for (std::size_t row = 0; row < rows; ++row) {
      predict(&x(chosen[row], 0), row);
      outputs_[row][static_cast<std::size_t>(labels[chosen[row]])] -= 1;
      last_.backward(features_[row], outputs_[row], feature_gradients_[row]);
      second_.backward(hidden_[row], feature_gradients_[row], hidden_gradients_[row]);
    }
    const float step = rate / static_cast<float>(rows);
    last_.descend(features_, outputs_, rows, step);
    second_.descend(hidden_, feature_gradients_, rows, step);
    first_.descend(inputs_, hidden_gradients_, rows, step);
  }

 private:
  Layer<Inputs, Hidden> first_;
  Layer<Hidden, second_width> second_;
  Layer<second_width, classes> last_;
  Batch<Inputs> inputs_{};
  Batch<Hidden> hidden_{};
  Batch<Hidden> hidden_gradients_{};
  Batch<second_width> features_{};
  Batch<second_width> feature_gradients_{};
  Batch<classes> outputs_{};
};

struct Score {
  double accuracy = 0;
  double loss = 0;
};

template <Index Inputs, Index Hidden>
Score evaluate(Network<Inputs, Hidden>& network,
               callsign::Shaped<const float, callsign::dynamic, Inputs> x,
               callsign::View<const Index, 1> y, const std::vector<Index>& rows) {
  Score sum;
  for (const Index row : rows) {
    const Row<classes>& probabilities = network.predict(&x(row, 0));
    const auto likeliest = std::max_element(probabilities.begin(), probabilities.end());
    sum.accuracy += likeliest - probabilities.begin() == y[row] ? 1 : 0;
    sum.loss -= std::log(probabilities[static_cast<std::size_t>(y[row])]);
  }
  const auto count = static_cast<double>(rows.size());
  return {sum.accuracy / count, sum.loss / count};
}

template <Index Inputs, Index Hidden>
callsign::Dict train(callsign::Shaped<const float, callsign::dynamic, Inputs> x,
                     callsign::View<const Index, 1> y, Index /*hidden*/, double rate, Index epochs,
                     Index seed) {
  static_assert(Inputs > 0 && Hidden > 0, "every layer needs at least one unit");
  if (y.size() == 0 ||
      std::any_of(y.begin(), y.end(), [](Index label) { return label < 0 || label >= classes; })) {
    throw std::invalid_argument("there must be at least one label, and each from 0 to 9");
  }
  std::vector<Index> training;
  std::vector<Index> held_out;
  for (Index row = 0; row < y.size(); ++row) {
    (row % held_out_every == 0 ? held_out : training).push_back(row);
  }

  Random random(seed);
  const auto network = std::make_unique<Network<Inputs, Hidden>>(random);
  Score score;
  for (Index epoch = 1; epoch <= epochs && !callsign::context().cancelled(); ++epoch) {
    for (std::size_t left = training.size(); left > 1; --left) {
      std::swap(training[left - 1],
                training[static_cast<std::size_t>(random.below(static_cast<Index>(left)))]);
    }
    for (std::size_t start = 0; start < training.size(); start += batch) {
      network->step(x, y.data(), &training[start],
                    std::min<std::size_t>(batch, training.size() - start),
                    static_cast<float>(rate));
    }
    score = evaluate(*network, x, y, held_out);
    callsign::context().report(epoch, {{"accuracy", score.accuracy}, {"loss", score.loss}});
  }

  return {{"accuracy", score.accuracy}, {"loss", score.loss}};
}

}  // namespace mlp

CALLSIGN_MODULE(registry) {
  registry.add_kernel(
      "mlp.train(x: f32[n,d], y: i64[n], hidden: static int = 128, rate: float = 0.1,"
      "          epochs: int = 40, seed: int = 0) -> {accuracy: float, loss: float}",
      "mlp::train<d, hidden>");
}
