#include "modules/task_gpu.hpp"

#include "bounds.hpp"
#include "os/host.hpp"
#include "text/number.hpp"

#include <callsign/error.hpp>

#include <fmt/core.h>

namespace callsign {
namespace {

template <class Number>
Number number_from_variable(const char* name, Number otherwise) {
  const std::optional<std::string> text = os::environment(name);
  if (text && !read_number(*text, otherwise)) {
    throw TaskFailed(fmt::format("{} must be a number, not '{}'", name, *text));
  }
  return otherwise;
}

/// The rest of the task's share is left for what a module allocates by itself.
std::size_t most_bytes_to_keep(std::size_t device_bytes) {
  const double quarter =
      number_from_variable("CALLSIGN_GPU_SHARE", 1.0) * static_cast<double>(device_bytes) / 4;
  return mebibyte * number_from_variable("CALLSIGN_GPU_CACHE_MIB",
                                         static_cast<std::uint32_t>(quarter / mebibyte));
}

}  // namespace

void TaskGpu::connect() {
  driver_ = CudaDriver::open();
  int device = 0;
  std::size_t bytes = 0;
  const std::string action = "open the GPU";
  // A rank of a gang also sees its neighbours' GPUs.
  driver_.check(driver_.device_at(&device, number_from_variable("CALLSIGN_GPU_INDEX", 0)), action);
  driver_.check(driver_.device_memory(&bytes, device), action);
  const std::size_t max_kept_bytes = most_bytes_to_keep(bytes);
  // Each library has its own copy of CUDA's runtime, and they all use the primary context.
  driver_.check(driver_.retain_primary_context(&context_, device), action);
  driver_.check(driver_.set_context(context_), action);
  // With no flags, it synchronises with the default stream, which our copies and Thrust use.
  driver_.check(driver_.create_stream(&stream_, 0), action);
  memory_.emplace(driver_, max_kept_bytes);
}

std::unique_lock<std::mutex> TaskGpu::enter() {
  std::unique_lock lock(mutex_);
  if (!memory_) {
    connect();
  }
  is_in_use_ = true;
  driver_.set_context(context_);
  return lock;
}

void* TaskGpu::open() {
  const std::unique_lock lock = enter();
  return stream_;
}

void* TaskGpu::allocate(std::size_t bytes, bool is_zeroed) {
  const std::unique_lock lock = enter();
  void* data = memory_->allocate(bytes);
  const CudaDriver::Status status =
      is_zeroed && bytes > 0 ? driver_.fill(data, 0, bytes, stream_) : 0;
  if (status != 0) {
    memory_->release(data);
  }
  driver_.check(status, "fill an array on the GPU");
  return data;
}

void TaskGpu::release(void* data) {
  const std::unique_lock lock = enter();
  memory_->release(data);
}

void* TaskGpu::lend(const void* elements, std::size_t bytes, const std::string& name) {
  const std::unique_lock lock = enter();
  if (const auto same = arguments_.find(name); !name.empty() && same != arguments_.end()) {
    return same->second;
  }
  void* data = memory_->reclaim(name);
  if (data == nullptr) {
    data = memory_->allocate(bytes);
    const CudaDriver::Status status = driver_.upload(data, elements, bytes);
    if (status != 0) {
      memory_->release(data);
    }
    driver_.check(status, "copy an argument to the GPU");
  }
  arguments_.emplace(name, data);
  return data;
}

void TaskGpu::upload(void* to, const void* from, std::size_t bytes) {
  const std::unique_lock lock = enter();
  driver_.check(bytes > 0 ? driver_.upload(to, from, bytes) : 0, "copy an array to the GPU");
}

void TaskGpu::download(void* to, const void* from, std::size_t bytes) {
  const std::unique_lock lock = enter();
  driver_.check(driver_.synchronize(), "finish the work on the GPU");
  driver_.check(bytes > 0 ? driver_.download(to, from, bytes) : 0, "copy an array from the GPU");
}

std::optional<std::string> TaskGpu::end_call() {
  const std::unique_lock lock = enter();
  is_in_use_ = false;
  const CudaDriver::Status status = driver_.synchronize();
  for (const auto& [name, data] : std::exchange(arguments_, {})) {
    memory_->release(data, name);
  }
  if (status == 0) {
    return std::nullopt;
  }
  is_broken_ = driver_.synchronize() != 0;
  return driver_.describe(status);
}

}  // namespace callsign
