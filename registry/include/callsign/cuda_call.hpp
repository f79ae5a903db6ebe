// What every function of a CUDA module has: its task's GPU and stream, and a check for errors.
// kernel.hpp includes this when nvcc compiles it.
#pragma once

#include <callsign/task.hpp>

#include <cuda_runtime_api.h>

namespace callsign {
namespace detail {

/// Calls one of the executor's GPU functions, and throws if it fails.
template <class Entry, class... Arguments>
void use_gpu(Entry abi::Gpu::*entry, Arguments... arguments) {
  if (host == nullptr) {
    refuse("only a function that a worker runs has a GPU");
  }
  if (const char* problem = (host->gpu->*entry)(host->self, arguments...)) {
    refuse("%s", problem);
  }
}

}  // namespace detail

/// The task's stream, for launches and for libraries. It synchronises with CUDA's default stream.
/// Calling this also makes the task's GPU current on the calling thread.
inline cudaStream_t stream() {
  void* handle = nullptr;
  detail::use_gpu(&abi::Gpu::open, &handle);
  return static_cast<cudaStream_t>(handle);
}

/// Throws if a CUDA call has failed: `check_cuda(cudaMemcpyAsync(...))`.
inline void check_cuda(cudaError_t status) {
  if (status != cudaSuccess) {
    detail::refuse("CUDA failed with %s: %s", cudaGetErrorName(status), cudaGetErrorString(status));
  }
}

namespace detail {

inline void begin_call() {
  stream();
  // An earlier call may have thrown before its error was read.
  cudaGetLastError();
}

/// A launch that is refused shows only here, since the driver never saw it.
inline void end_call() { check_cuda(cudaGetLastError()); }

}  // namespace detail
}  // namespace callsign
