#pragma once

#include "os/memory_pool.hpp"

#include <callsign/tensor.hpp>

namespace callsign {

/// Memory for the arrays that modules make. Large ones are used again, since touching new pages
/// takes longer than most kernels take to fill them.
class ArrayPool {
 public:
  /// Returns an uninitialised tensor, not marked writable. Any thread may allocate or free one.
  Tensor allocate(DType dtype, Shape shape) const;

 private:
  std::shared_ptr<os::MemoryPool> memory_ =
      std::make_shared<os::MemoryPool>(bounds::max_idle_array_bytes);
};

}  // namespace callsign
