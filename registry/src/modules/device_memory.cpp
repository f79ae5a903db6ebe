#include "modules/device_memory.hpp"

#include "bounds.hpp"
#include "text/wording.hpp"

#include <algorithm>

namespace callsign {

void* DeviceMemory::allocate(std::size_t bytes) {
  if (bytes == 0) {
    return nullptr;
  }
  if (const auto spare = std::ranges::find(unnamed_, bytes, &Block::bytes);
      spare != unnamed_.end()) {
    return take(spare);
  }
  void* data = nullptr;
  CudaDriver::Status status = driver_.allocate(&data, bytes);
  while (status == CudaDriver::out_of_memory && kept_bytes_ > 0) {
    free_one();
    status = driver_.allocate(&data, bytes);
  }
  driver_.check(status, "allocate " + describe_bytes(bytes) + " on the GPU");
  lent_[data] = bytes;
  return data;
}

void* DeviceMemory::reclaim(const std::string& name) {
  const auto found = by_name_.find(name);
  return found != by_name_.end() ? take(found->second) : nullptr;
}

void DeviceMemory::release(void* data, const std::string& name) {
  const auto lent = lent_.extract(data);
  if (!lent) {
    return;
  }
  if (lent.mapped() > max_kept_bytes_) {
    driver_.free(data);
    return;
  }
  kept_bytes_ += lent.mapped();
  if (name.empty() || by_name_.contains(name)) {
    unnamed_.push_back({data, lent.mapped(), ""});
  } else {
    by_name_[name] = named_.insert(named_.end(), {data, lent.mapped(), name});
  }
  while (kept_bytes_ > max_kept_bytes_ || unnamed_.size() > bounds::max_spare_device_blocks) {
    free_one();
  }
}

void* DeviceMemory::take(Blocks::iterator block) {
  void* const data = block->data;
  lent_[data] = block->bytes;
  kept_bytes_ -= block->bytes;
  by_name_.erase(block->name);
  (block->name.empty() ? unnamed_ : named_).erase(block);
  return data;
}

void DeviceMemory::free_one() {
  void* const data = take(!unnamed_.empty() ? unnamed_.begin() : named_.begin());
  lent_.erase(data);
  driver_.free(data);
}

}  // namespace callsign
