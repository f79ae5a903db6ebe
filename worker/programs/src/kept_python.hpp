#pragma once

#include "os/descriptor.hpp"
#include "programs/python_files.hpp"
#include "signature/catalog.hpp"
#include "text/words.hpp"

namespace callsign::worker {

/// Makes a program's Python processes import the user's files as the worker read them.
class KeptPython {
 public:
  KeptPython() = default;
  KeptPython(const PythonFiles& files, const FileDigests& in_build);

  /// Returns the program's environment entries, and writes the files that they need in `scratch`.
  Words environment(const std::filesystem::path& scratch) const;

 private:
  os::Descriptor files_;
};

}  // namespace callsign::worker
