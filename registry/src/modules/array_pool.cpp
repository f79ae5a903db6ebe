#include "modules/array_pool.hpp"

#include "tensor_over.hpp"

namespace callsign {

Tensor ArrayPool::allocate(DType dtype, Shape shape) const {
  // From this size up, malloc would make a system call for each block.
  constexpr std::size_t least_pooled_bytes = 128 * kibibyte;
  const std::size_t bytes = detail::TensorOver::bytes_for(dtype, shape);
  return bytes < least_pooled_bytes
             ? Tensor::uninitialized(dtype, std::move(shape))
             : Tensor::borrow(dtype, std::move(shape), memory_->allocate(bytes));
}

}  // namespace callsign
