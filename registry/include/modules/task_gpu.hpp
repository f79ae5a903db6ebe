#pragma once

#include "modules/device_memory.hpp"

#include <atomic>
#include <mutex>
#include <optional>

namespace callsign {

/// The GPU of an executor's tasks, which all of its CUDA modules and variants share. It is opened
/// at its first use. The first six functions are those of abi::Gpu; any thread may call them, and
/// they throw TaskFailed.
class TaskGpu {
 public:
  /// Returns the stream.
  void* open();
  void* allocate(std::size_t bytes, bool is_zeroed);
  void release(void* data);
  /// `name` is empty, or stands for these contents for ever. Then the copy is kept for later calls.
  void* lend(const void* elements, std::size_t bytes, const std::string& name);
  void upload(void* to, const void* from, std::size_t bytes);
  void download(void* to, const void* from, std::size_t bytes);

  /// Whether the running call has used the GPU.
  bool is_in_use() const { return is_in_use_; }
  /// Waits for the call's work, and takes back what was lent. Returns the error, if it failed.
  std::optional<std::string> end_call();
  /// Whether an error has stuck, so that only a new process can use the GPU.
  bool is_broken() const { return is_broken_; }

 private:
  /// Makes the GPU current on this thread. It is this thread's for as long as it holds the lock.
  std::unique_lock<std::mutex> enter();
  void connect();

  std::mutex mutex_;
  CudaDriver driver_{};
  void* context_ = nullptr;
  void* stream_ = nullptr;
  std::optional<DeviceMemory> memory_;
  /// The copies of the running call's arguments, by name.
  std::multimap<std::string, void*> arguments_;
  std::atomic<bool> is_in_use_ = false;
  bool is_broken_ = false;
};

}  // namespace callsign
