#include "modules/cuda_driver.hpp"

#include "os/host.hpp"

#include <callsign/error.hpp>

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>
#include <set>

namespace callsign {
namespace {

template <class Function>
void find_in_driver(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(::dlsym(library, name));
  if (function == nullptr) {
    throw TaskFailed(fmt::format("the NVIDIA driver is too old: its libcuda.so.1 has no {}", name));
  }
}

std::string why_no_gpu_is_visible() {
  // A worker leaves this empty for a task that has asked for no GPU.
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible != nullptr && *visible == '\0') {
    return "this task has no GPU; call it with gpus=1 (or --task-gpus 1), on a worker that has one";
  }
  return fmt::format("the NVIDIA driver finds no GPU (CUDA_VISIBLE_DEVICES is {})",
                     visible != nullptr ? visible : "not set");
}

}  // namespace

CudaDriver CudaDriver::open() {
  void* library = ::dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw TaskFailed(fmt::format("{} has no NVIDIA driver, so it can use no GPU ({})",
                                 os::host_name(), ::dlerror()));
  }
  CudaDriver driver{};
  Status (*initialize)(unsigned flags) = nullptr;
  find_in_driver(library, "cuInit", initialize);
  find_in_driver(library, "cuGetErrorName", driver.error_name);
  find_in_driver(library, "cuGetErrorString", driver.error_string);
  find_in_driver(library, "cuDeviceGetCount", driver.device_count);
  find_in_driver(library, "cuDeviceGet", driver.device_at);
  find_in_driver(library, "cuDeviceGetAttribute", driver.device_attribute);
  find_in_driver(library, "cuDeviceTotalMem_v2", driver.device_memory);
  find_in_driver(library, "cuDevicePrimaryCtxRetain", driver.retain_primary_context);
  find_in_driver(library, "cuCtxSetCurrent", driver.set_context);
  find_in_driver(library, "cuCtxSynchronize", driver.synchronize);
  find_in_driver(library, "cuStreamCreate", driver.create_stream);
  find_in_driver(library, "cuMemAlloc_v2", driver.allocate);
  find_in_driver(library, "cuMemFree_v2", driver.free);
  find_in_driver(library, "cuMemsetD8Async", driver.fill);
  find_in_driver(library, "cuMemcpyHtoD_v2", driver.upload);
  find_in_driver(library, "cuMemcpyDtoH_v2", driver.download);

  constexpr Status stub_library = 34;
  constexpr Status no_device = 100;
  const Status status = initialize(0);
  if (status == stub_library) {
    throw TaskFailed(
        fmt::format("{} has no NVIDIA driver: its libcuda.so.1 is the toolkit's stub, which is "
                    "only to link with",
                    os::host_name()));
  }
  if (status == no_device) {
    throw TaskFailed(why_no_gpu_is_visible());
  }
  driver.check(status, "start the NVIDIA driver");
  return driver;
}

std::vector<std::string> CudaDriver::architectures() {
  // Values of CUdevice_attribute, for the compute capability.
  constexpr int major_attribute = 75;
  constexpr int minor_attribute = 76;
  CudaDriver driver{};
  try {
    driver = open();
  } catch (const TaskFailed&) {
    return {};  // A call that needs the GPU will say why there is none.
  }
  int count = 0;
  driver.device_count(&count);
  std::set<std::string> found;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    int device = 0;
    int major = 0;
    int minor = 0;
    if (driver.device_at(&device, ordinal) == 0 &&
        driver.device_attribute(&major, major_attribute, device) == 0 &&
        driver.device_attribute(&minor, minor_attribute, device) == 0) {
      found.insert(fmt::format("sm_{}{}", major, minor));
    }
  }
  return {found.begin(), found.end()};
}

std::string CudaDriver::describe(Status status) const {
  const char* name = nullptr;
  const char* text = nullptr;
  error_name(status, &name);
  error_string(status, &text);
  return name != nullptr && text != nullptr ? fmt::format("{}: {}", name, text)
                                            : fmt::format("CUDA error {}", status);
}

void CudaDriver::check(Status status, const std::string& action) const {
  if (status != 0) {
    throw TaskFailed(fmt::format("cannot {}: {}", action, describe(status)));
  }
}

}  // namespace callsign
