#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace callsign {

/// The part of NVIDIA's driver API that Callsign uses. It is loaded at run time, so that Callsign
/// builds and runs without CUDA. The members are cuda.h's functions, with plain types.
struct CudaDriver {
  /// A CUresult.
  using Status = int;
  static constexpr Status out_of_memory = 2;

  /// Loads and initialises the driver. Throws TaskFailed, which says whether this host lacks the
  /// driver, or this process a GPU.
  static CudaDriver open();

  /// The distinct architectures of the GPUs that this process sees, as "sm_90". Empty if it sees
  /// none, or has no driver.
  static std::vector<std::string> architectures();

  /// "CUDA_ERROR_ILLEGAL_ADDRESS: an illegal memory access was encountered".
  std::string describe(Status status) const;
  /// Throws TaskFailed, unless `status` is 0. `action` completes "cannot ...".
  void check(Status status, const std::string& action) const;

  Status (*error_name)(Status status, const char** text);
  Status (*error_string)(Status status, const char** text);
  Status (*device_count)(int* count);
  Status (*device_at)(int* device, int ordinal);
  Status (*device_attribute)(int* value, int attribute, int device);
  Status (*device_memory)(std::size_t* bytes, int device);
  Status (*retain_primary_context)(void** context, int device);
  Status (*set_context)(void* context);
  Status (*synchronize)();
  Status (*create_stream)(void** stream, unsigned flags);
  Status (*allocate)(void** data, std::size_t bytes);
  Status (*free)(void* data);
  Status (*fill)(void* data, unsigned char value, std::size_t bytes, void* stream);
  Status (*upload)(void* to, const void* from, std::size_t bytes);
  Status (*download)(void* to, const void* from, std::size_t bytes);
};

}  // namespace callsign
