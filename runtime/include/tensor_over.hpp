#pragma once

#include <callsign/tensor.hpp>

namespace callsign::detail {

/// Tensors over memory that is managed elsewhere.
struct TensorOver {
  static std::size_t bytes_for(DType dtype, const Shape& shape) {
    return Tensor::bytes_for(dtype, shape);
  }

  /// Shares the elements, which stay alive and unchanged while the pointer exists.
  static std::shared_ptr<const void> elements_of(const Tensor& tensor) { return tensor.data_; }

  /// Whether a mutable view or pointer has been taken, which its holder may still write through.
  static bool is_exposed(const Tensor& tensor) { return tensor.is_exposed_; }

  /// Like `mutable_data`, for a caller that drops the pointer before it passes the tensor on.
  static void* elements_to_fill(Tensor& tensor) {
    void* elements = tensor.mutable_data();
    tensor.is_exposed_ = false;
    return elements;
  }

  /// `data` is aligned, and nothing else writes to it.
  static Tensor writable(DType dtype, Shape shape, std::shared_ptr<void> data) {
    const std::size_t size = Tensor::bytes_for(dtype, shape);
    return {dtype, std::move(shape), std::move(data), size, true};
  }

  /// Skips the copy that would align `data`. Only for a tensor about to be copied as bytes.
  static Tensor unaligned(DType dtype, Shape shape, const std::shared_ptr<const void>& data) {
    const std::size_t size = Tensor::bytes_for(dtype, shape);
    return {dtype, std::move(shape), std::const_pointer_cast<void>(data), size, false};
  }
};

}  // namespace callsign::detail
