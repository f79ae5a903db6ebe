#pragma once

#include <cstdint>

namespace callsign::worker {

/// Identifies a connection from a driver, an observer or another worker that fetches objects.
enum class DriverId : std::uint64_t {};
enum class ExecutorId : std::uint64_t {};
/// An image is what an executor loads: the modules of one language, in one build.
enum class ImageId : std::uint64_t {};

}  // namespace callsign::worker
