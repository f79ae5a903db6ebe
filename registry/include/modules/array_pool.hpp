#pragma once

#include <callsign/tensor.hpp>

#include <deque>
#include <mutex>

namespace callsign {

/// Memory for the arrays that modules make. Touching a page for the first time takes longer than
/// most kernels take to fill it, so large blocks are made of huge pages, and used again.
class ArrayPool : public std::enable_shared_from_this<ArrayPool> {
 public:
  /// Returns an uninitialised tensor, not marked writable. Any thread may allocate or free one.
  Tensor allocate(DType dtype, Shape shape);

 private:
  struct Block {
    std::shared_ptr<std::byte> memory;
    std::size_t size;
  };

  Block take(std::size_t size);
  void give_back(Block block);

  std::mutex mutex_;
  /// The most recently freed block is first.
  std::deque<Block> idle_;
  std::size_t idle_bytes_ = 0;
};

}  // namespace callsign
