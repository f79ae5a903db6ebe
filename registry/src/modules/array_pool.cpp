#include "modules/array_pool.hpp"

#include "bounds.hpp"
#include "os/memory.hpp"
#include "tensor_over.hpp"

#include <algorithm>

namespace callsign {
namespace {

/// From this size up, malloc would make a system call for each block.
constexpr std::size_t least_pooled_bytes = 128 * kibibyte;
constexpr std::size_t huge_page_bytes = 2 * mebibyte;

std::size_t round_up(std::size_t size, std::size_t unit) { return (size + unit - 1) / unit * unit; }

}  // namespace

Tensor ArrayPool::allocate(DType dtype, Shape shape) {
  const std::size_t bytes = detail::TensorOver::bytes_for(dtype, shape);
  if (bytes < least_pooled_bytes) {
    return Tensor::uninitialized(dtype, std::move(shape));
  }
  const Block block =
      take(round_up(bytes, bytes < mebibyte ? least_pooled_bytes : huge_page_bytes));
  const std::shared_ptr<const void> loan(
      block.memory.get(),
      [pool = shared_from_this(), block](const void* /*start*/) { pool->give_back(block); });
  return Tensor::borrow(dtype, std::move(shape), loan);
}

ArrayPool::Block ArrayPool::take(std::size_t size) {
  std::unique_lock lock(mutex_);
  const auto found =
      std::ranges::find_if(idle_, [size](const Block& block) { return block.size == size; });
  if (found != idle_.end()) {
    Block block = std::move(*found);
    idle_.erase(found);
    idle_bytes_ -= size;
    return block;
  }
  lock.unlock();
  // A huge page must be aligned. The skipped bytes are never touched, so they cost no memory.
  const std::size_t alignment = size < huge_page_bytes ? 1 : huge_page_bytes;
  const std::shared_ptr<std::byte> mapping = os::map_anonymous(size + alignment - 1);
  const std::size_t skip = -reinterpret_cast<std::uintptr_t>(mapping.get()) % alignment;
  return {{mapping, mapping.get() + skip}, size};
}

void ArrayPool::give_back(Block block) {
  if (block.size > bounds::max_idle_array_bytes) {
    return;
  }
  const std::lock_guard lock(mutex_);
  idle_bytes_ += block.size;
  idle_.push_front(std::move(block));
  for (; idle_bytes_ > bounds::max_idle_array_bytes; idle_.pop_back()) {
    idle_bytes_ -= idle_.back().size;
  }
}

}  // namespace callsign
