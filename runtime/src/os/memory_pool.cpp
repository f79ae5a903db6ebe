#include "os/memory_pool.hpp"

#include "os/memory.hpp"

#include <algorithm>

namespace callsign::os {

std::shared_ptr<std::byte> MemoryPool::allocate(std::size_t size) {
  // Whole huge pages, unless that would waste over a third of them.
  const std::size_t huge_size = (size + huge_page_bytes - 1) / huge_page_bytes * huge_page_bytes;
  const std::size_t unit = 2 * huge_size <= 3 * size ? huge_page_bytes : 64 * kibibyte;
  const Block block = take((size + unit - 1) / unit * unit);
  return {block.memory.get(),
          [weak = weak_from_this(), block = block](std::byte* /*start*/) mutable {
            // A weak pointer to the memory keeps this function, so it must not keep the block.
            Block freed = std::move(block);
            if (const auto pool = weak.lock()) {
              pool->give_back(std::move(freed));
            }
          }};
}

MemoryPool::Block MemoryPool::take(std::size_t size) {
  std::unique_lock lock(mutex_);
  const auto found =
      std::ranges::find_if(idle_, [size](const Block& block) { return block.size == size; });
  if (found == idle_.end()) {
    lock.unlock();
    return {map_anonymous(size), size};
  }
  Block block = std::move(*found);
  idle_.erase(found);
  idle_bytes_ -= size;
  return block;
}

void MemoryPool::give_back(Block block) {
  // A fork may have copied the mutex while another thread held it.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || block.size > max_idle_bytes_) {
    return;
  }
  block.idle_since = Clock::now();
  idle_bytes_ += block.size;
  idle_.push_front(std::move(block));
  while (idle_bytes_ > max_idle_bytes_) {
    drop_oldest();
  }
}

void MemoryPool::trim(Time now) {
  const std::lock_guard lock(mutex_);
  while (!idle_.empty() && now - idle_.back().idle_since > bounds::idle_memory_time) {
    drop_oldest();
  }
}

void MemoryPool::drop_oldest() {
  idle_bytes_ -= idle_.back().size;
  idle_.pop_back();
}

}  // namespace callsign::os
