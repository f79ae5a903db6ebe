#include "kept_python.hpp"

#include "jit/embedded_headers.hpp"
#include "os/file.hpp"
#include "os/host.hpp"
#include "os/memory.hpp"

namespace callsign::worker {

KeptPython::KeptPython(const PythonFiles& files, const FileDigests& in_build) {
  std::string fields;
  for (const auto& [path, contents] : files) {
    if (contents.find('\0') == std::string::npos) {
      fields.append(in_build.contains(path) ? "build" : "nearby").push_back('\0');
      fields.append(path).push_back('\0');
      fields.append(contents).push_back('\0');
    }
  }
  if (!fields.empty()) {
    files_ = os::sealed_segment("callsign-kept", fields);
  }
}

Words KeptPython::environment(const std::filesystem::path& scratch) const {
  for (const EmbeddedFile& file : embedded_site_files()) {
    os::replace_file(scratch / file.name, file.text);
  }
  const std::optional<std::string> others = os::environment("PYTHONPATH");
  return {"CALLSIGN_KEPT_FILES=" + (files_ ? os::path_for_children(files_.get()) : ""),
          "PYTHONPATH=" + scratch.string() + (others ? ":" + *others : "")};
}

}  // namespace callsign::worker
