// NumPy arrays to and from tensors. NumPy is used through Python, so that any version of it works.
#pragma once

#include "bindings.hpp"

#include <callsign/tensor.hpp>

#include <optional>

namespace callsign::python {

/// How a conversion treats an array's elements.
enum class Elements {
  copied,
  /// Shared, even if unaligned, so the tensor may only be encoded or saved. The array must not
  /// change while the tensor lives.
  borrowed,
  /// Shared if the array is just as `to_array` made it, and otherwise copied. The tensor then
  /// holds no Python object, so any thread may drop it.
  detached,
  /// Only the dtype and the shape are kept, and nothing may read the tensor.
  ignored,
};

/// Empty unless `object` is exactly an ndarray, of a dtype of ours in this host's byte order.
std::optional<Tensor> to_tensor(nb::handle object, Elements elements);

/// A writable array over the tensor's own memory, which nothing else may be using.
nb::object to_array(const Tensor& tensor);

}  // namespace callsign::python
