// The flags that a worker's command line and a module's source add to the compiler's.
#pragma once

#include "text/words.hpp"

#include <filesystem>

namespace callsign::worker {

/// The words of each line that starts with `// callsign:`. Throws BadOption.
Words flags_named_in(std::string_view source);

/// Compiler flags, grouped by the build step that takes them.
struct CompileFlags {
  /// Their whole effect shows in the preprocessed text, so cache keys leave them out.
  Words preprocess;
  Words compile;
  /// Every path in these is absolute.
  Words link;

  /// Resolves relative paths against `base`. Header paths stay relative if the preprocessor runs in
  /// `base`, so that the source tree can be moved. Throws BadOption.
  void add(const Words& words, const std::filesystem::path& base, bool preprocessor_runs_there);
};

}  // namespace callsign::worker
