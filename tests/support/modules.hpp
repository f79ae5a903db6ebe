#pragma once

#include "support/processes.hpp"

namespace callsign::test {

/// The text of a module with these statements in its entry point.
inline std::string module_text(const std::string& statements, const std::string& preamble = "") {
  return "#include <callsign/kernel.hpp>\nusing callsign::Index;\n" + preamble +
         "\nCALLSIGN_MODULE(registry) {\n" + statements + "\n}\n";
}

/// A module whose function `answer` returns this number.
inline std::string answer_module(int number) {
  return module_text("registry.add(\"answer() -> int\", [] { return " + std::to_string(number) +
                     "; });");
}

/// Builds a shared library, as a user's own build would, and returns its path.
inline std::string build_library(const std::string& compiler, const std::string& source_path,
                                 const std::string& output, const Words& flags = {}) {
  Words command{compiler,
                "-std=c++20",
                "-shared",
                "-fPIC",
                "-fvisibility=hidden",
                "-I" + source("runtime/include"),
                "-I" + source("registry/include"),
                source_path,
                "-o",
                output};
  command.insert(command.end(), flags.begin(), flags.end());
  if (const Output result = run_program(command); result.status != 0) {
    throw std::runtime_error(result.err);
  }
  return output;
}

/// Builds libhelper.so in the folder, and returns a source module whose `f` gets 5 from it.
inline std::string write_module_with_helper(const Folder& folder) {
  build_library(
      "c++",
      folder.write("helper.cpp", "[[gnu::visibility(\"default\")]] int helper() { return 5; }"),
      folder / "libhelper.so");
  return folder.write("m.cpp",
                      module_text("registry.add(\"f() -> int\", helper);", "int helper();"));
}

}  // namespace callsign::test
