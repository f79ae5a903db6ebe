// The flags that a worker's command line and a module's source add to the compiler's.
#pragma once

#include "text/words.hpp"

#include <filesystem>

namespace callsign::worker {

/// The words of each line that starts with `// callsign:`. Throws BadOption.
Words flags_named_in(std::string_view source);

/// Flags, by the step that takes them.
struct CompileFlags {
  /// All that these do shows in the preprocessed text, so they are no part of a cache key.
  Words preprocess;
  Words compile;
  /// With every path absolute.
  Words link;

  /// Relative paths count from `base`. Those of headers stay relative if `base` is where the
  /// preprocessor runs, so that a tree can move. Throws BadOption.
  void add(const Words& words, const std::filesystem::path& base, bool preprocessor_runs_there);
};

}  // namespace callsign::worker
