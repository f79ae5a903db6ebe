#include "files/folder_checkpoint.hpp"

#include "bounds.hpp"
#include "os/file.hpp"
#include "text/digest.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <functional>

namespace callsign::files {
namespace {

namespace fs = std::filesystem;
using Piece = FolderVersion::Piece;
using Nanoseconds = std::chrono::sys_time<std::chrono::nanoseconds>;

constexpr const char* versions_key = "callsign.folder_versions";
constexpr std::uint64_t longest_piece = 16 * mebibyte;
/// A file that grows keeps its pieces, except a last one that is shorter than this.
constexpr std::uint64_t shortest_inner_piece = 64 * kibibyte;

Tensor read_range(int file, std::uint64_t offset, std::uint64_t size) {
  Tensor contents = Tensor::uninitialized(DType::u8, {static_cast<Index>(size)});
  auto* start = static_cast<std::byte*>(contents.mutable_data());
  for (std::uint64_t done = 0; done < size;) {
    const ssize_t count =
        ::pread(file, start + done, size - done, static_cast<off_t>(offset + done));
    if (count <= 0) {
      throw BadFile("a file changed while it was read");
    }
    done += static_cast<std::uint64_t>(count);
  }
  return contents;
}

/// Splits a file into pieces, reusing the boundaries in `before` for as long as they still apply.
std::vector<Piece> read_pieces(const fs::path& path, std::uint64_t file_size,
                               const std::vector<Piece>& before, const std::set<std::string>& held,
                               Pieces& fresh) {
  const os::Descriptor file = os::open_for_reading(path);
  std::vector<Piece> pieces;
  bool follows_before = true;
  for (std::uint64_t offset = 0; offset < file_size; offset += pieces.back().size) {
    const Piece* old =
        follows_before && pieces.size() < before.size() ? &before[pieces.size()] : nullptr;
    const bool keeps_cut = old != nullptr && old->size >= shortest_inner_piece;
    const std::uint64_t size = std::min(keeps_cut ? old->size : longest_piece, file_size - offset);
    Tensor contents = read_range(file.get(), offset, size);
    const std::string name = FolderCheckpoint::name_of_piece(contents);
    follows_before = keeps_cut && (name == old->name || size == longest_piece);
    pieces.push_back({name, size});
    if (!held.contains(name)) {
      fresh.emplace(name, std::move(contents));
    }
  }
  return pieces;
}

std::int64_t nanoseconds_of(const Listed& listed) {
  return Nanoseconds(std::chrono::file_clock::to_sys(listed.time)).time_since_epoch().count();
}

/// Maps each path to none (a folder), a symlink's target, or a file's time and `contents_of`.
Dict entries_to_dict(const FolderVersion& version,
                     const std::function<Value(const FolderVersion::Entry&)>& contents_of) {
  Dict entries;
  for (const auto& [name, entry] : version.entries) {
    const fs::file_type type = entry.listed.type;
    if (type == fs::file_type::regular) {
      entries.set(name, Tuple{{nanoseconds_of(entry.listed), contents_of(entry)}});
    } else {
      entries.set(name, type == fs::file_type::symlink ? Value(entry.listed.target) : Value());
    }
  }
  return entries;
}

FolderVersion entries_from_dict(const Value& entries,
                                const std::function<std::vector<Piece>(const Value&)>& pieces_of) {
  FolderVersion version;
  std::uint64_t bytes = 0;
  for (const auto& [key, value] : entries.as<Dict>()) {
    FolderVersion::Entry& entry = version.entries[detail::key_value(key).as<std::string>()];
    if (value.items() == nullptr) {
      entry.listed = value.is_none() ? Listed{fs::file_type::directory}
                                     : Listed{.type = fs::file_type::symlink,
                                              .target = value.as<std::string>()};
      continue;
    }
    const auto [time, contents] = value.as<std::pair<std::int64_t, Value>>();
    entry.listed = {fs::file_type::regular, 0,
                    std::chrono::file_clock::from_sys(Nanoseconds(std::chrono::nanoseconds(
                        std::clamp<std::int64_t>(time, 0, INT64_MAX / 2))))};
    entry.pieces = pieces_of(contents);
    for (const Piece& piece : entry.pieces) {
      if (piece.size > bounds::max_folder_bytes - bytes) {
        throw BadMessage("a checkpoint's folder is too large");
      }
      bytes += piece.size;
      entry.listed.size += piece.size;
    }
  }
  return version;
}

Value version_to_value(const FolderVersion& version) {
  const auto names_of = [](const FolderVersion::Entry& entry) {
    List pieces;
    for (const Piece& piece : entry.pieces) {
      pieces.insert(pieces.end(), {piece.name, piece.size});
    }
    return Value(std::move(pieces));
  };
  return Dict{{"entries", entries_to_dict(version, names_of)}, {"notes", version.notes}};
}

FolderVersion version_from_value(const Value& value) {
  FolderVersion version = entries_from_dict(value.at("entries"), [](const Value& contents) {
    const List items = contents.as<List>();
    std::vector<Piece> pieces;
    for (std::size_t at = 0; at + 1 < items.size(); at += 2) {
      pieces.push_back({items[at].as<std::string>(), items[at + 1].as<std::uint64_t>()});
      // Validate the name, because a study uses it as a file name.
      if (const std::string& name = pieces.back().name;
          name.size() != digest_length ||
          name.find_first_not_of("0123456789abcdef") != std::string::npos) {
        throw BadMessage("a piece of a checkpoint has a malformed name");
      }
    }
    return pieces;
  });
  version.notes = value.at("notes").as<Dict>();
  return version;
}

}  // namespace

FolderVersion FolderVersion::read(const fs::path& folder, const Listing& listing,
                                  const FolderVersion& before, const std::set<std::string>& held,
                                  Pieces& fresh) {
  FolderVersion version;
  for (const auto& [name, listed] : listing) {
    const auto found = before.entries.find(name);
    Entry entry = found != before.entries.end() ? found->second : Entry{};
    const bool is_held =
        entry.listed == listed && std::ranges::all_of(entry.pieces, [&](const Piece& piece) {
          return held.contains(piece.name);
        });
    if (listed.type != fs::file_type::regular) {
      entry = {listed};
    } else if (!is_held) {
      entry = {listed, read_pieces(folder / name, listed.size, entry.pieces, held, fresh)};
    }
    version.entries.emplace(name, std::move(entry));
  }
  return version;
}

std::string FolderCheckpoint::name_of_piece(const Tensor& contents) {
  return wide_checksum({static_cast<const std::byte*>(contents.data()), contents.byte_size()});
}

std::set<std::string> FolderCheckpoint::piece_names() const {
  std::set<std::string> names;
  for (const FolderVersion* version : {&newest, &previous}) {
    for (const auto& [path, entry] : version->entries) {
      for (const Piece& piece : entry.pieces) {
        names.insert(piece.name);
      }
    }
  }
  return names;
}

void FolderCheckpoint::complete_from(const FolderCheckpoint& earlier) {
  Pieces whole;
  for (const std::string& name : piece_names()) {
    if (const auto old = earlier.pieces.find(name); old != earlier.pieces.end()) {
      whole.insert(*old);
    } else if (const auto sent = pieces.find(name); sent != pieces.end()) {
      // Copy it, or one long-lived piece would keep its whole message in memory.
      const Tensor& contents = sent->second;
      whole.emplace(name, Tensor::copy_of(contents.dtype(), contents.shape(), contents.data()));
    } else {
      throw BadMessage("a checkpoint lacks a piece of a file");
    }
  }
  pieces = std::move(whole);
}

Value FolderCheckpoint::packed(const FolderVersion& version) const {
  const auto contents_of = [this](const FolderVersion::Entry& entry) {
    Tensor whole = Tensor::uninitialized(DType::u8, {static_cast<Index>(entry.listed.size)});
    auto* next = static_cast<std::byte*>(whole.mutable_data());
    for (const Piece& piece : entry.pieces) {
      const auto found = pieces.find(piece.name);
      if (found == pieces.end() || found->second.byte_size() != piece.size) {
        throw BadFile("a checkpoint lacks a piece of a file");
      }
      next = std::copy_n(static_cast<const std::byte*>(found->second.data()), piece.size, next);
    }
    return Value(std::move(whole));
  };
  return Dict{{folder_key, entries_to_dict(version, contents_of)}};
}

FolderCheckpoint FolderCheckpoint::from_packed(const Value& packed) {
  FolderCheckpoint checkpoint;
  checkpoint.newest = entries_from_dict(packed.at(folder_key), [&](const Value& file) {
    const auto contents = file.as<Tensor>();
    const std::string name = name_of_piece(contents);
    checkpoint.pieces.emplace(name, contents);
    return std::vector<Piece>{{name, contents.byte_size()}};
  });
  for (const auto& [key, note] : packed.as<Dict>()) {
    if (key != Key(folder_key)) {
      checkpoint.newest.notes.set(key, note);
    }
  }
  checkpoint.previous = checkpoint.newest;
  return checkpoint;
}

Value FolderCheckpoint::to_value() const {
  Dict contents;
  for (const auto& [name, piece] : pieces) {
    contents.set(name, piece);
  }
  return Dict{{versions_key, List{version_to_value(newest), version_to_value(previous)}},
              {"pieces", std::move(contents)}};
}

bool FolderCheckpoint::is_one(const Value& value) {
  const auto* dict = value.get_if<Dict>();
  return dict != nullptr && dict->find(versions_key) != nullptr;
}

FolderCheckpoint FolderCheckpoint::from_value(const Value& value) {
  try {
    const auto [newer, older] = value.at(versions_key).as<std::pair<Value, Value>>();
    return {version_from_value(newer), version_from_value(older), value.at("pieces").as<Pieces>()};
  } catch (const Error& error) {
    throw BadMessage(fmt::format("a program's checkpoint is malformed: {}", error.what()));
  }
}

}  // namespace callsign::files
