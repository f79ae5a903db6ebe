#pragma once

#include <callsign/tensor.hpp>

#include <deque>
#include <mutex>

namespace callsign {

/// Memory for the arrays that modules make. Touching a page for the first time takes longer than
/// most kernels take to fill it, so large blocks are made of huge pages, and used again.
class ArrayPool : public std::enable_shared_from_this<ArrayPool> {
 public:
  /// Uninitialised, and not marked as writable. Any thread may call this, and drop the result.
  Tensor allocate(DType dtype, Shape shape);

 private:
  struct Block {
    std::shared_ptr<std::byte> memory;
    std::size_t size;
  };

  Block take(std::size_t size);
  void give_back(Block block);

  std::mutex mutex_;
  /// The latest to come back is first.
  std::deque<Block> idle_;
  std::size_t idle_bytes_ = 0;
};

}  // namespace callsign
