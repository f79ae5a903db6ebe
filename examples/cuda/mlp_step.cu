// callsign: -lcublas
#include "mlp.cuh"

template <class T>
auto mlp_step(Matrix<T> x, callsign::View<const Index, 1> labels, Matrix<T> w1, Vector<T> b1,
              Matrix<T> w2, Vector<T> b2, Matrix<T> w3, Vector<T> b3, double rate) {
  Network<T> network(w1, b1, w2, b2, w3, b3);
  const double loss = network.step(x, labels, rate);
  auto& [first, second, third] = network;
  return std::tuple(loss, std::move(first.w), std::move(first.b), std::move(second.w),
                    std::move(second.b), std::move(third.w), std::move(third.b));
}

CALLSIGN_MODULE(registry) {
  registry.add_kernel(
      "nn.mlp_step(x: T[n,d], labels: i64[n], w1: T[d,a], b1: T[a], w2: T[a,b], b2: T[b],"
      "            w3: T[b,c], b3: T[c], rate: float = 0.1)"
      "  -> tuple[float, T[d,a], T[a], T[a,b], T[b], T[b,c], T[c]] where T: f32 | f64",
      "mlp_step<T>");

  // As an actor, the network stays on the GPU, and only the loss comes back.
  using M = Matrix<float>;
  using V = Vector<float>;
  registry
      .add_actor<Network<float>, M, V, M, V, M, V>(
          "nn.Network(w1: f32[d,a], b1: f32[a], w2: f32[a,b], b2: f32[b], w3: f32[b,c], b3: "
          "f32[c])")
      .method("step(x: f32[n,d], labels: i64[n], rate: float = 0.1) -> float",
              &Network<float>::step);
}
