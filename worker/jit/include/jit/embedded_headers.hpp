#pragma once

#include <span>
#include <string_view>

namespace callsign::worker {

struct EmbeddedHeader {
  std::string_view name;
  std::string_view text;
};

/// The headers that modules include, as they were when this program was built. The build writes
/// the definition, with cmake/EmbedHeaders.cmake.
std::span<const EmbeddedHeader> embedded_headers();

/// The text of python/callsign/_site/sitecustomize.py, which the build embeds in the same way.
std::string_view embedded_sitecustomize();

}  // namespace callsign::worker
