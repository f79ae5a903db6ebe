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

  /// The entries for a program's environment. They rely on a file that this writes in `scratch`.
  Words environment(const std::filesystem::path& scratch) const;

 private:
  os::Descriptor files_;
};

/// The text of python/callsign/_site/sitecustomize.py, which describes the format. The build writes
/// the definition, with cmake/EmbedHeaders.cmake.
std::string_view embedded_sitecustomize();

}  // namespace callsign::worker
