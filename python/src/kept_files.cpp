// What a Python executor needs to keep the user's files as they were.
#include "jit/library_copies.hpp"
#include "os/memory.hpp"
#include "programs/python_files.hpp"
#include "text/comments.hpp"
#include "values.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace callsign::python {
namespace {

nb::bytes bytes_object(const std::string& contents) {
  return nb::bytes(contents.data(), contents.size());
}

nb::dict python_files(const std::vector<std::filesystem::path>& folders) {
  nb::dict files;
  for (const auto& [path, contents] : worker::read_python_files(folders)) {
    files[text_to_python(path)] = bytes_object(contents);
  }
  return files;
}

nb::list shared_libraries(const std::filesystem::path& file, const std::filesystem::path& folder) {
  nb::list libraries;
  for (const worker::SharedLibrary& library : worker::read_shared_libraries(file, folder)) {
    libraries.append(nb::make_tuple(text_to_python(library.name), text_to_python(library.path),
                                    bytes_object(library.contents)));
  }
  return libraries;
}

/// Returns a path that loads the first member, with the others as its dependencies.
std::string bundle_libraries(const nb::list& members) {
  static worker::LibraryCopies copies;
  std::vector<worker::SharedLibrary> libraries;
  for (const nb::handle member : members) {
    const auto contents = nb::cast<nb::bytes>(member[2]);
    libraries.push_back({nb::cast<std::filesystem::path>(member[0]),
                         nb::cast<std::filesystem::path>(member[1]),
                         {contents.c_str(), contents.size()}});
  }
  return copies.bundle(copies.copy_of(libraries.at(0)), libraries);
}

std::string share_kept_files(const nb::bytes& contents) {
  static os::Descriptor file;
  file = os::sealed_segment("callsign-kept", {contents.c_str(), contents.size()});
  return os::path_for_children(file.get());
}

}  // namespace

void bind_kept_files(nb::module_& core) {
  core.def("read_python_files", python_files);
  core.def("generated_names", [](const nb::bytes& source) {
    nb::list patterns;
    for (const std::string& pattern : worker::generated_names({source.c_str(), source.size()})) {
      patterns.append(text_to_python(pattern));
    }
    return patterns;
  });
  core.def("module_code", [](const nb::bytes& source) {
    return bytes_object(python_without_comments({source.c_str(), source.size()}, RunAs::module));
  });
  core.def("find_libraries", [](const std::filesystem::path& folder) {
    nb::list paths;
    for (const std::filesystem::path& path : worker::find_nearby_files({folder}, ".so")) {
      paths.append(text_to_python(path.string()));
    }
    return paths;
  });
  core.def("is_own_library", worker::is_own_library);
  core.def("read_shared_libraries", shared_libraries);
  core.def("bundle_libraries", bundle_libraries);
  core.def("share_kept_files", share_kept_files);
}

}  // namespace callsign::python
