// The safetensors container: named tensors and a map of strings. tree.hpp puts a value into one.
#pragma once

#include "os/draft_file.hpp"
#include "os/memory.hpp"

#include <callsign/value.hpp>

#include <map>

namespace callsign::files {

struct StoredTensor {
  std::string name;
  /// The format's spelling, such as "F32". It may be a dtype that Callsign lacks.
  std::string dtype;
  Shape shape;
  os::Buffer bytes;
};

struct Safetensors {
  std::map<std::string, std::string> metadata;
  std::vector<StoredTensor> tensors;
};

inline constexpr std::string_view metadata_key = "__metadata__";

/// Null for c128, which the format lacks.
const char* stored_dtype(DType dtype);
/// Throws BadFile if Callsign lacks the tensor's dtype.
DType dtype_of_stored(const StoredTensor& tensor);

bool starts_as_safetensors(std::string_view bytes);

/// Checks the header against the file's size, and touches no tensor. Throws BadFile.
Safetensors parse_safetensors(const os::Buffer& file);

/// Orders the tensors so that as many as possible start on a 64-byte boundary.
void write_safetensors(os::DraftFile& file, Safetensors contents);

}  // namespace callsign::files
