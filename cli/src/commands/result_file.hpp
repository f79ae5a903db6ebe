#pragma once

#include <callsign/value.hpp>

namespace callsign::cli {

/// The file that --out names.
struct ResultFile {
  /// Call this first, so that a bad path doesn't waste the work. It passes if there is no path.
  void check() const;
  /// Saves the result. If the format can't hold it, falls back to safetensors or to printing it.
  void keep(const Value& result) const;

  std::string path;
};

}  // namespace callsign::cli
