#include "files/npz.hpp"

#include "files/npy.hpp"
#include "files/pickle.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>
#include <zip.h>

namespace callsign::files {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using OpenMember = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;

/// No DEFLATE stream expands by more than this.
constexpr std::uint64_t max_expansion = 1032;

Archive open_archive(const std::filesystem::path& path) {
  int code = 0;
  Archive archive(zip_open(path.c_str(), ZIP_RDONLY | ZIP_CHECKCONS, &code), &zip_discard);
  if (!archive) {
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    const std::string reason = zip_error_strerror(&error);
    zip_error_fini(&error);
    throw BadFile(fmt::format("it is truncated or damaged ({})", reason));
  }
  return archive;
}

Value read_member(zip_t* archive, const zip_stat_t& status, std::uint64_t archive_bytes,
                  Depth depth) {
  const std::uint64_t expansion = status.comp_method == ZIP_CM_STORE ? 1 : max_expansion;
  if (status.comp_size > archive_bytes || status.size / expansion > status.comp_size) {
    throw BadFile(fmt::format("it claims {} bytes, more than the archive can hold", status.size));
  }
  const OpenMember member(zip_fopen_index(archive, status.index, 0), &zip_fclose);
  if (!member) {
    throw BadFile(zip_strerror(archive));
  }
  const auto read_some = [&](std::span<std::byte> bytes) {
    constexpr std::size_t most_at_once = 256 * mebibyte;
    const zip_int64_t count =
        zip_fread(member.get(), bytes.data(), std::min(bytes.size(), most_at_once));
    if (count < 0) {
      throw BadFile(zip_file_strerror(member.get()));
    }
    return static_cast<std::size_t>(count);
  };
  Value array = read_npy({status.size,
                          [&](std::span<std::byte> bytes) {
                            while (!bytes.empty()) {
                              const std::size_t count = read_some(bytes);
                              if (count == 0) {
                                throw BadFile("it ends early");
                              }
                              bytes = bytes.subspan(count);
                            }
                          }},
                         depth);
  // libzip verifies the checksum only on a read past the end.
  std::byte surplus{};
  if (depth != Depth::outline && read_some({&surplus, 1}) != 0) {
    throw BadFile("it is longer than the archive says");
  }
  return array;
}

}  // namespace

Value sparse_or_dict(Dict members) {
  const Value* format = members.find("format");
  const bool is_sparse =
      format != nullptr && format->content_of("array") != nullptr &&
      format->content_of("array")->at("descr") == Value("|S3") &&
      members.find("shape") != nullptr && members.find("data") != nullptr &&
      std::ranges::any_of(std::array{"indptr", "offsets", "row", "coords"},
                          [&](const char* name) { return members.find(name) != nullptr; });
  return is_sparse ? Value(Tagged("sparse", Dict{{"members", std::move(members)}}))
                   : Value(std::move(members));
}

Dict read_npz(const std::filesystem::path& path, const std::optional<std::string>& only,
              Depth depth) {
  constexpr std::string_view extension = ".npy";
  const Archive archive = open_archive(path);
  Dict arrays;
  std::vector<std::string> names;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    zip_stat_t status;
    if (zip_stat_index(archive.get(), static_cast<zip_uint64_t>(index), 0, &status) != 0) {
      throw BadFile(zip_strerror(archive.get()));
    }
    std::string name = status.name;
    if (name.ends_with(".pkl")) {
      refuse_pickle();
    }
    if ((name.ends_with('/') && status.size == 0) ||
        (name.starts_with("__MACOSX/") && name.find("/._") != std::string::npos)) {
      continue;  // Skip the folders and macOS metadata that archivers add.
    }
    name.resize(name.size() - (name.ends_with(extension) ? extension.size() : 0));
    names.push_back(name);
    try {
      if ((!only || *only == name) &&
          !arrays.set(name, read_member(archive.get(), status, file_size(path), depth))) {
        throw BadFile("it appears twice");
      }
    } catch (const BadFile& error) {
      throw BadFile(fmt::format("member {}: {}", status.name, error.what()));
    }
  }
  if (only && arrays.empty()) {
    throw BadFile(
        fmt::format("it has no array '{}', only: {}", *only, abridge(join(names), kibibyte)));
  }
  return arrays;
}

}  // namespace callsign::files
