#include <callsign/files.hpp>

#include "files/npy.hpp"
#include "files/npz.hpp"
#include "files/reference.hpp"
#include "os/file.hpp"
#include "os/memory.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign {
namespace {

namespace fs = std::filesystem;

/// Goes by the contents, not by the name.
Value load_part(const fs::path& path, const std::optional<std::string>& key) {
  const os::Descriptor file = os::open_for_reading(path);
  try {
    const os::Buffer contents = os::map_file(file.get());
    std::span<const std::byte> rest = contents.bytes();
    if (os::as_text(rest).starts_with("PK")) {
      Dict arrays = files::read_npz(path, key);
      return key ? arrays.at(*key) : Value(std::move(arrays));
    }
    if (!os::as_text(rest).starts_with("\x93NUMPY")) {
      throw BadFile(rest.empty() ? "it is empty" : "it is neither a .npy nor a .npz file");
    }
    if (key) {
      throw BadFile(fmt::format("it holds a single array, so leave out ':{}'", *key));
    }
    return files::read_npy({rest.size(), [&](std::span<std::byte> bytes) {
                              std::copy_n(rest.data(), bytes.size(), bytes.data());
                              rest = rest.subspan(bytes.size());
                            }});
  } catch (const BadFile& error) {
    throw BadFile(fmt::format("cannot read {}: {}", path.string(), error.what()));
  }
}

}  // namespace

Value load(const fs::path& path) { return load_part(path, std::nullopt); }

Value files::load_reference(std::string_view reference, const fs::path& base) {
  // Both a path and a key may hold colons, so the longest prefix that is a file wins.
  std::error_code ignored;
  for (std::size_t end = reference.size(); end != std::string_view::npos && end > 0;
       end = reference.rfind(':', end - 1)) {
    if (const fs::path path = base / reference.substr(0, end); fs::exists(path, ignored)) {
      return end == reference.size() ? load(path)
                                     : load_part(path, std::string(reference.substr(end + 1)));
    }
  }
  return load(base / reference.substr(0, reference.rfind(':')));
}

}  // namespace callsign
