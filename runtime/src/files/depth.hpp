// What the readers of every format share.
#pragma once

#include <callsign/tensor.hpp>

namespace callsign::files {

/// How far a reader goes into the tensors.
enum class Depth { outline, unverified, verified };

/// A tensor of this form whose elements must never be read.
Tensor outline_tensor(DType dtype, Shape shape);

/// Other programs take any byte but 0 for true; C++ needs it to be 1.
Tensor with_valid_bools(Tensor tensor);

}  // namespace callsign::files
