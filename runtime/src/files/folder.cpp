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

bool stays_inside(const std::string& name) {
  const fs::path path(name);
  return path.is_relative() && path.has_filename() && name.find('\0') == std::string::npos &&
         std::ranges::none_of(path, [](const fs::path& part) { return part == ".."; });
}

std::optional<Listed> look_at(const fs::directory_entry& entry) {
  std::error_code gone;
  if (entry.is_symlink(gone)) {
    const fs::path parent = entry.path().parent_path();
    const std::string target =
        (parent / fs::read_symlink(entry, gone)).lexically_normal().lexically_relative(parent);
    if (!gone && stays_inside(target)) {
      return Listed{.type = fs::file_type::symlink, .target = target};
    }
  } else if (entry.is_directory(gone)) {
    return Listed{fs::file_type::directory};
  }
  const std::uintmax_t size = entry.file_size(gone);
  return gone ? std::nullopt
              : std::optional(Listed{fs::file_type::regular, size, entry.last_write_time(gone)});
}

void unpack_entry(const fs::path& path, const Value& entry) {
  fs::create_directories(entry.is_none() ? path : path.parent_path());
  if (const auto* target = entry.get_if<std::string>()) {
    if (!stays_inside(*target)) {
      throw BadFile("it links to " + abridge(*target, 200));
    }
    fs::create_symlink(*target, path);
  } else if (!entry.is_none()) {
    const auto [nanoseconds, bytes] = entry.as<std::pair<std::int64_t, Tensor>>();
    os::DraftFile file(path, os::DraftFile::Access::inherited);
    file.write({static_cast<const char*>(bytes.data()), bytes.byte_size()});
    file.replace(false);
    const std::chrono::sys_time<std::chrono::nanoseconds> time{
        std::chrono::nanoseconds(std::clamp<std::int64_t>(nanoseconds, 0, INT64_MAX / 2))};
    fs::last_write_time(path, std::chrono::file_clock::from_sys(time));
  }
}

}  // namespace

Listing list_folder(const fs::path& folder) {
  Listing listing;
  std::uintmax_t bytes = 0;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (const std::optional<Listed> listed = look_at(*entry)) {
      listing[entry->path().lexically_relative(folder)] = *listed;
      bytes += listed->size;
    }
    if (listing.size() > bounds::max_folder_files || bytes > bounds::max_folder_bytes) {
      throw LimitExceeded(fmt::format("a checkpoint directory holds at most {} files, and {}",
                                      bounds::max_folder_files,
                                      describe_bytes(bounds::max_folder_bytes)));
    }
  }
  return listing;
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
  for (const auto& [key, entry] : *packed.at(folder_key).get_if<Dict>()) {
    const auto* name = std::get_if<std::string>(&key);
    try {
      if (name == nullptr || !stays_inside(*name)) {
        throw BadFile("it is not inside its folder");
      }
      unpack_entry(folder / *name, entry);
    } catch (const std::exception& error) {
      throw BadFile(fmt::format("cannot unpack {} of a checkpoint: {}",
                                abridge(detail::quote_key(key), 200), error.what()));
    }
  }
}

}  // namespace callsign::files
