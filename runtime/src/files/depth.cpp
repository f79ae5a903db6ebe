#include "files/depth.hpp"

#include "tensor_over.hpp"

#include <algorithm>

namespace callsign::files {

Tensor outline_tensor(DType dtype, Shape shape) {
  return Tensor::borrow(dtype, std::move(shape), nullptr);
}

Tensor with_valid_bools(Tensor tensor) {
  const auto invalid = [](std::uint8_t byte) { return byte > 1; };
  const auto* bytes = static_cast<const std::uint8_t*>(tensor.data());
  if (tensor.dtype() == DType::boolean && std::any_of(bytes, bytes + tensor.byte_size(), invalid)) {
    auto* own = static_cast<std::uint8_t*>(detail::TensorOver::elements_to_fill(tensor));
    std::replace_if(own, own + tensor.byte_size(), invalid, 1);
  }
  return tensor;
}

}  // namespace callsign::files
