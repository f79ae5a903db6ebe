#pragma once

#include "bounds.hpp"

#include <deque>
#include <memory>
#include <mutex>

namespace callsign::os {

/// Large blocks of private memory. Touching a page for the first time takes longer than filling it
/// does, so the blocks are made of huge pages, and used again. Thread-safe.
class MemoryPool : public std::enable_shared_from_this<MemoryPool> {
 public:
  explicit MemoryPool(std::size_t max_idle_bytes) : max_idle_bytes_(max_idle_bytes) {}

  /// Uninitialised, and page-aligned. It may outlive the pool. Throws std::system_error.
  std::shared_ptr<std::byte> allocate(std::size_t size);
  /// Frees the blocks that have been idle for a while.
  void trim(Time now);

 private:
  struct Block {
    std::shared_ptr<std::byte> memory;
    std::size_t size;
    Time idle_since{};
  };

  Block take(std::size_t size);
  void give_back(Block block);
  void drop_oldest();

  std::size_t max_idle_bytes_;
  std::mutex mutex_;
  /// The most recently freed block is first.
  std::deque<Block> idle_;
  std::size_t idle_bytes_ = 0;
};

}  // namespace callsign::os
