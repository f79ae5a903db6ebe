// Any value to and from one file. docs/formats.md specifies the formats.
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

/// Writes .npy or .npz if the name ends so, and otherwise safetensors, which holds any value.
/// Whatever happens, `path` is afterwards the whole of its old contents or of the new. Throws
/// BadFile.
void save(const std::filesystem::path& path, const Value& value, const SaveOptions& options = {});

struct LoadOptions {
  /// The structure that the value must have. If it doesn't, StructureMismatch lists each
  /// difference.
  std::optional<Value> like{};
  /// Read only this part, such as "params/dense/kernel", and leave the rest of the file untouched.
  std::optional<std::string> entry{};
  /// Compare each tensor with its checksum. Without this, a mapped one is read only as it is used.
  bool verify = true;
  /// Use a safetensors file's tensors in place, rather than copy them. A program that then
  /// overwrites the file changes them, or crashes their reader.
  bool mmap = false;
};

/// Reads safetensors, .npy (a tensor) or .npz (a dict), whatever the file is called. Throws
/// BadFile.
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

/// As `load`, but differences from `options.like` are reported instead of thrown.
Matched load_matching(const std::filesystem::path& path, const LoadOptions& options);

}  // namespace callsign
