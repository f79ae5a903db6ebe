#include "files/folder.hpp"

#include "bounds.hpp"
#include "os/draft_file.hpp"
#include "os/file.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace callsign::files {
namespace {

namespace fs = std::filesystem;

constexpr const char* folder_key = "callsign.folder";

bool stays_inside(const std::string& name) {
  const fs::path path(name);
  return path.is_relative() && path.has_filename() && name.find('\0') == std::string::npos &&
         std::none_of(path.begin(), path.end(), [](const fs::path& part) { return part == ".."; });
}

}  // namespace

Listing list_folder(const fs::path& folder) {
  Listing listing;
  std::uintmax_t bytes = 0;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code gone;
    const std::uintmax_t size = entry->file_size(gone);
    if (!gone) {
      listing[entry->path().lexically_relative(folder)] = {size, entry->last_write_time(gone)};
      bytes += size;
    }
    if (listing.size() > bounds::max_folder_files || bytes > bounds::max_folder_bytes) {
      throw LimitExceeded(fmt::format("a checkpoint directory holds at most {} files, and {}",
                                      bounds::max_folder_files,
                                      describe_bytes(bounds::max_folder_bytes)));
    }
  }
  return listing;
}

Value pack_folder(const fs::path& folder, const Listing& listing) {
  Dict contents;
  for (const auto& [name, facts] : listing) {
    // Not mapped, since its writer may shorten it.
    const std::string bytes = os::read_file(folder / name, bounds::max_folder_bytes);
    contents.set(name, Tensor::copy_of(DType::u8, {std::ssize(bytes)}, bytes.data()));
  }
  return Dict{{folder_key, std::move(contents)}};
}

bool is_packed_folder(const Value& value) {
  const auto* dict = value.get_if<Dict>();
  const Value* contents = dict != nullptr ? dict->find(folder_key) : nullptr;
  return contents != nullptr && contents->kind() == Value::Kind::dict;
}

void unpack_folder(const Value& packed, const fs::path& folder) {
  if (!is_packed_folder(packed) ||
      packed.at(folder_key).get_if<Dict>()->size() > bounds::max_folder_files) {
    throw BadFile("the checkpoint is not a folder's");
  }
  for (const auto& [key, contents] : *packed.at(folder_key).get_if<Dict>()) {
    const auto* name = std::get_if<std::string>(&key);
    const auto* bytes = contents.get_if<Tensor>();
    if (name == nullptr || bytes == nullptr || !stays_inside(*name)) {
      throw BadFile(fmt::format("the checkpoint's entry {} is not a file of its folder",
                                abridge(detail::quote_key(key), 200)));
    }
    try {
      fs::create_directories((folder / *name).parent_path());
      os::DraftFile file(folder / *name, os::DraftFile::Access::customary);
      file.write({static_cast<const char*>(bytes->data()), bytes->byte_size()});
      file.replace(false);
    } catch (const std::system_error& error) {
      throw BadFile(error.what());
    }
  }
}

}  // namespace callsign::files
