// NumPy's .npy format, from any source of bytes.
#pragma once

#include "files/depth.hpp"

#include <callsign/value.hpp>

#include <functional>
#include <span>

namespace callsign::files {

struct Source {
  std::uint64_t size;
  /// Fills the span with the next bytes, or throws BadFile.
  std::function<void(std::span<std::byte>)> read;
};

bool starts_as_npy(std::string_view bytes);

/// Throws BadFile. It checks each size against `source.size` before it allocates.
Tensor read_npy(const Source& source, Depth depth);

/// The .npy header for a tensor, byte for byte as NumPy writes it. Throws BadFile for bf16.
std::string npy_header(const Tensor& tensor);

/// Returns a tensor as is, or a number as a rank-0 tensor. Else throws BadFile, naming `what`.
Tensor as_array(const Value& value, const std::string& what);

}  // namespace callsign::files
