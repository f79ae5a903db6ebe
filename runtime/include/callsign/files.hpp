// Saves a value to a file, and loads it back. docs/formats.md specifies the formats.
#pragma once

#include <callsign/value.hpp>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace callsign {

struct SaveOptions {
  /// Store a checksum with each tensor.
  bool checksum = true;
  /// Return only once the file would survive a power cut.
  bool durable = true;
  /// Deflate the arrays of a .npz file.
  bool compress = false;
};

/// Writes .npy or .npz if the path has that extension, and otherwise safetensors, which holds any
/// value. The write is atomic: `path` has either its old contents or the new. Throws BadFile.
void save(const std::filesystem::path& path, const Value& value, const SaveOptions& options = {});

struct LoadOptions {
  /// A template whose structure the value must have. StructureMismatch lists each difference.
  std::optional<Value> like{};
  /// Read only this part, such as "params/dense/kernel", and leave the rest of the file untouched.
  std::optional<std::string> entry{};
  /// Check each tensor against its checksum. If false, a mapped tensor is read only when used.
  bool verify = true;
  /// Map a safetensors file's tensors instead of copying them. Overwriting the file in place then
  /// changes the tensors, or crashes the process that reads them.
  bool mmap = false;
};

/// Reads safetensors, .npy (a tensor) or .npz (a dict), detected by content. Throws BadFile.
Value load(const std::filesystem::path& path, const LoadOptions& options = {});

struct Difference {
  enum class Kind { missing, extra, reshaped };

  Kind kind;
  std::string path;
  std::string expected;  ///< The type in the template; empty if extra.
  std::string found;     ///< The type in the file; empty if missing.
};

struct Matched {
  /// The template, with each entry that matches taken from the file.
  Value value;
  std::vector<Difference> differences;
};

/// Like `load`, but returns the differences from `options.like` instead of throwing.
Matched load_matching(const std::filesystem::path& path, const LoadOptions& options);

}  // namespace callsign
