#pragma once

#include <span>
#include <string_view>

namespace callsign::worker {

struct EmbeddedFile {
  std::string_view name;
  std::string_view text;
};

/// The headers that modules include, as they were when this program was built. The build writes
/// the definition, with cmake/EmbedHeaders.cmake.
std::span<const EmbeddedFile> embedded_headers();

/// The files of python/callsign/_site, which the build embeds in the same way.
std::span<const EmbeddedFile> embedded_site_files();

}  // namespace callsign::worker
