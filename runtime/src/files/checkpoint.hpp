// A function's checkpoint, on the wire and in a study.
#pragma once

#include <callsign/value.hpp>

#include <filesystem>

namespace callsign::files {

struct Checkpoint {
  /// What the function saved.
  Value state;
  /// What else a later attempt needs: "arrays", the Python library of each tensor in `state`, and
  /// "next_step", for reports that give no step.
  Dict notes{};

  /// With no notes, this is just the state.
  Value to_value() &&;
  static Checkpoint from_value(Value value);

  /// The file holds the state as `save` writes it, so that `load` reads it too. The notes are in
  /// its metadata. These throw BadFile.
  void save(const std::filesystem::path& path) const;
  static Checkpoint load(const std::filesystem::path& path);
};

}  // namespace callsign::files
