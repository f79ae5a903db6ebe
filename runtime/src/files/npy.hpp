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

/// An array as NumPy stores it, of any dtype but objects.
struct NpyArray {
  /// The dtype, as in a .npy header.
  Value descr;
  Shape shape;
  /// The elements in row-major order.
  Tensor data;

  /// Takes a tensor, a number or a tagged array. Else throws BadFile, naming `what`.
  static NpyArray of(const Value& value, const std::string& what);
  /// For an array that has none of our dtypes, and whose data is a u8 tensor.
  Value tagged() const;
  /// The .npy header, byte for byte as NumPy writes it if the fields' names are ASCII.
  std::string header() const;
};

/// Returns a tensor or a tagged array. Throws BadFile. It checks each size against `source.size`
/// before it allocates.
Value read_npy(const Source& source, Depth depth);

}  // namespace callsign::files
