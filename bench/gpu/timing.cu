// Times the CUDA examples on arguments that are on the device already. Each call allocates its
// result and waits for the GPU, as the peers' calls do.
// callsign: -lcublas
#include "../../examples/cuda/mlp.cuh"
#include "../../examples/cuda/rows.cuh"

#include <algorithm>
#include <chrono>
#include <vector>

template <class Call>
double median_seconds(Index count, const Call& call) {
  std::vector<double> times;
  while (std::ssize(times) < count) {
    const auto start = std::chrono::steady_clock::now();
    call();
    callsign::check_cuda(cudaStreamSynchronize(callsign::stream()));
    times.push_back(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(times.begin(), times.end());
  return times.at(times.size() / 2);
}

template <auto D>
double time_softmax(Index count, Rows<const float, D> x) {
  return median_seconds(count, [&] { softmax<float, D>(x); });
}

template <auto D>
double time_layer_norm(Index count, Rows<const float, D> x, DeviceShaped<const float, D> scale,
                       DeviceShaped<const float, D> shift) {
  return median_seconds(count, [&] { layer_norm<float, D>(x, scale, shift); });
}

using M = Matrix<float>;
using V = Vector<float>;

double time_mlp_step(Index count, M x, Vector<Index> labels, M w1, V b1, M w2, V b2, M w3, V b3,
                     double rate) {
  return median_seconds(count,
                        [&] { Network<float>(w1, b1, w2, b2, w3, b3).train(x, labels, rate); });
}

CALLSIGN_MODULE(registry) {
  registry.add_kernel("time.nn.softmax(count: int, x: f32[n,d]) -> float", "time_softmax<d>");
  registry.add_kernel(
      "time.nn.layer_norm(count: int, x: f32[n,d], scale: f32[d], shift: f32[d]) -> float",
      "time_layer_norm<d>");
  registry.add(
      "time.nn.mlp_step(count: int, x: f32[n,d], labels: i64[n], w1: f32[d,a], b1: f32[a],"
      "                 w2: f32[a,b], b2: f32[b], w3: f32[b,c], b3: f32[c], rate: float) -> float",
      time_mlp_step);
}
