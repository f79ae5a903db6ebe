// A function's checkpoint, on the wire and in a study.
#pragma once

#include <callsign/value.hpp>

#include <filesystem>

namespace callsign::files {

struct Checkpoint {
  /// What the function saved.
  Value state;
  /// Metadata for a later attempt: "arrays" names the Python library of each tensor in `state`, and
  /// "next_step" is the step for a report that gives none.
  Dict notes{};

  /// With no notes, this is just the state.
  Value to_value() &&;
  static Checkpoint from_value(Value value);

  /// The file is safetensors, so callsign::load can read the state too. The notes are in its
  /// metadata. Both functions throw BadFile.
  void save(const std::filesystem::path& path) const;
  static Checkpoint load(const std::filesystem::path& path);
};

}  // namespace callsign::files
