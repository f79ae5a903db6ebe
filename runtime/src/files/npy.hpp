// NumPy's .npy format, from any source of bytes.
#pragma once

#include <callsign/tensor.hpp>

#include <functional>
#include <span>

namespace callsign::files {

struct Source {
  std::uint64_t size;
  /// Fills the span with the next bytes, or throws BadFile.
  std::function<void(std::span<std::byte>)> read;
};

/// Throws BadFile, before any allocation that the source's size doesn't justify.
Tensor read_npy(const Source& source);

}  // namespace callsign::files
