#include <callsign/files.hpp>

#include "files/npy.hpp"
#include "files/npz.hpp"
#include "files/pickle.hpp"
#include "files/reference.hpp"
#include "files/tree.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

namespace callsign {
namespace {

namespace fs = std::filesystem;

template <class Fill>
void with_draft(const fs::path& path, const Fill& fill) {
  try {
    if (files::has_pickle_name(path)) {
      throw BadFile(
          "that name is for a pickle, which Callsign neither writes nor reads; end it with "
          ".safetensors");
    }
    os::DraftFile file(path, os::DraftFile::Access::inherited);
    fill(file);
  } catch (const BadFile& error) {
    throw BadFile(fmt::format("cannot write {}: {}", path.string(), error.what()));
  } catch (const std::system_error& error) {
    throw BadFile(fmt::format("cannot write {}: {}", path.string(), error.code().message()));
  }
}

}  // namespace

void save(const fs::path& path, const Value& value, const SaveOptions& options) {
  std::string ending = path.extension();
  std::transform(ending.begin(), ending.end(), ending.begin(),
                 [](unsigned char letter) { return std::tolower(letter); });
  if (options.compress && ending != ".npz") {
    throw BadOption("only a .npz file can be compressed");
  }
  with_draft(path, [&](os::DraftFile& file) {
    if (ending == ".npy") {
      const auto array = files::NpyArray::of(value, "the value");
      file.write(array.header());
      file.write({static_cast<const char*>(array.data.data()), array.data.byte_size()});
    } else if (ending == ".npz") {
      files::write_npz(file, value, options.compress);
    } else {
      files::write_safetensors(file, files::flatten(value, options.checksum));
    }
    file.replace(options.durable);
  });
}

void files::check_can_save(const fs::path& path) {
  with_draft(path, [](os::DraftFile& /*dropped*/) {});
}

}  // namespace callsign
