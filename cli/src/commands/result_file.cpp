#include "commands/result_file.hpp"

#include "files/reference.hpp"
#include "terminal/table.hpp"
#include "text/json.hpp"

#include <callsign/files.hpp>

#include <fmt/core.h>

namespace callsign::cli {

void ResultFile::check() const {
  const std::string ending = std::filesystem::path(path).extension();
  if (ending == ".json" || ending == ".jsonl" || ending == ".csv" || ending == ".txt") {
    throw BadOption("--out writes .safetensors, .npy or .npz; for text, redirect the output");
  }
  if (!path.empty()) {
    files::check_can_save(path);
  }
}

void ResultFile::keep(const Value& result) const {
  try {
    save(path, result);
  } catch (const BadFile& error) {
    const std::string other = path + ".safetensors";
    if (path.ends_with(".safetensors") || std::filesystem::exists(other)) {
      print_line(to_json(result));
      throw;
    }
    save(other, result);
    throw BadFile(fmt::format("{}\nthe result is in {} instead", error.what(), other));
  }
}

}  // namespace callsign::cli
