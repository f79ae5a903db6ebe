#pragma once

#include "modules/cuda_driver.hpp"

#include <list>
#include <map>

namespace callsign {

/// An executor's memory on its GPU. Allocating there is slow, and so is copying, so blocks that are
/// given back are kept: unnamed ones for the next array of their size, and named ones with their
/// contents. A block may be reused at once, because all work is ordered on one stream.
class DeviceMemory {
 public:
  /// `driver` must outlive this. Nothing is freed at the end, which comes with the process's.
  DeviceMemory(const CudaDriver& driver, std::size_t max_kept_bytes)
      : driver_(driver), max_kept_bytes_(max_kept_bytes) {}

  /// Returns null for no bytes. Throws TaskFailed.
  void* allocate(std::size_t bytes);
  /// Takes the block that was given back under `name`, or returns null if it is gone.
  void* reclaim(const std::string& name);
  /// With a `name`, the contents stay for `reclaim`, until newer blocks need the room.
  void release(void* data, const std::string& name = "");

 private:
  struct Block {
    void* data;
    std::size_t bytes;
    std::string name;
  };
  using Blocks = std::list<Block>;

  void* take(Blocks::iterator block);
  /// Frees the oldest unnamed block, or else the oldest named one.
  void free_one();

  const CudaDriver& driver_;
  std::size_t max_kept_bytes_;
  std::size_t kept_bytes_ = 0;
  /// The sizes of the blocks that are in use.
  std::map<void*, std::size_t> lent_;
  /// Each has its oldest first.
  Blocks unnamed_;
  Blocks named_;
  std::map<std::string, Blocks::iterator> by_name_;
};

}  // namespace callsign
