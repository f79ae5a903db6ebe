// Functions for test_cuda_modules.py.
#include <callsign/cuda.hpp>

#include <thrust/execution_policy.h>
#include <thrust/reduce.h>
#include <unistd.h>

using callsign::Index;
using Numbers = callsign::DeviceView<const float, 1>;

__global__ void store(Index* place) {
#ifdef __CUDA_ARCH__
  *place = __CUDA_ARCH__;
#endif
}

CALLSIGN_MODULE(registry) {
  registry.add("architecture() -> i64[]", [] {
    callsign::DeviceArray<Index, 0> answer;
    store<<<1, 1, 0, callsign::stream()>>>(answer.data());
    return answer;
  });
  registry.add("total(x: f32[n]) -> f32", [](Numbers x) {
    return thrust::reduce(thrust::cuda::par.on(callsign::stream()), x.begin(), x.end());
  });
  // A copy that the executor has kept shows the mark that an earlier call left in it.
  registry.add("mark(x: f32[n]) -> f32", [](Numbers x) {
    const float first = to_host(x)[0];
    callsign::check_cuda(cudaMemset(const_cast<float*>(x.data()), 0, sizeof(float)));
    return first;
  });
  registry.add("pid() -> int", [] { return Index{getpid()}; });
  registry.add("bad_launch() -> none", [] { store<<<1, 100000>>>(nullptr); });
  registry.add("bad_access() -> none", [] { store<<<1, 1>>>(nullptr); });
  registry.add("hold(bytes: int) -> none", [](Index bytes) {
    const callsign::DeviceArray<std::uint8_t, 1> held(bytes);
    while (true) {
      pause();
    }
  });
}
