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

/// Throws BadFile, before any allocation that the source's size doesn't justify.
Tensor read_npy(const Source& source, Depth depth);

/// What precedes a tensor's elements, byte for byte as NumPy writes it. Throws BadFile for bf16.
std::string npy_header(const Tensor& tensor);

/// A tensor, or a number as one of rank 0. Throws BadFile for anything else; `what` names it.
Tensor as_array(const Value& value, const std::string& what);

}  // namespace callsign::files
