// What the readers of every format share.
#pragma once

#include <callsign/tensor.hpp>

namespace callsign::files {

/// How much of each tensor to read: only its dtype and shape, its elements, or its checksum too.
enum class Depth { outline, unverified, verified };

/// A tensor with a dtype and shape but no data. Its elements must never be read.
Tensor outline_tensor(DType dtype, Shape shape);

/// Sets each nonzero bool to 1. Other programs treat any nonzero byte as true, but C++ needs 1.
Tensor with_valid_bools(Tensor tensor);

}  // namespace callsign::files
