#pragma once

#include "wire/payload.hpp"

#include <filesystem>

namespace callsign::worker {

/// Puts many objects in each unnamed file, so that they need no descriptor or mapping of their own.
/// An object's disk space is freed with the last copy of its payload. No other process maps them.
class SpillPack {
 public:
  explicit SpillPack(std::filesystem::path directory) : directory_(std::move(directory)) {}

  /// Throws std::system_error.
  wire::Payload add(std::span<const std::byte> bytes);

 private:
  std::filesystem::path directory_;
  /// The file that is being filled. Earlier ones live on as mappings.
  os::Descriptor file_;
  std::shared_ptr<std::byte> mapping_;
  std::size_t capacity_ = 0;
  std::size_t used_ = 0;
};

}  // namespace callsign::worker
