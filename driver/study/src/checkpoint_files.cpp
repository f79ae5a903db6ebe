#include "checkpoint_files.hpp"

#include "bounds.hpp"
#include "os/draft_file.hpp"
#include "os/file.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign::driver {
namespace {

namespace fs = std::filesystem;
using files::FolderCheckpoint;

}  // namespace

fs::path CheckpointFiles::file_of(std::uint64_t trial) const {
  return folder_ / fmt::format("{}.safetensors", trial);
}

fs::path CheckpointFiles::pieces_of(std::uint64_t trial) const {
  return folder_ / std::to_string(trial);
}

bool CheckpointFiles::has(std::uint64_t trial) const { return fs::exists(file_of(trial)); }

std::map<std::uint64_t, std::uint64_t> CheckpointFiles::list() const {
  std::map<std::uint64_t, std::uint64_t> sizes;
  for (const fs::path& entry : os::entries_of(folder_)) {
    const std::uint64_t trial = std::strtoull(entry.filename().c_str(), nullptr, 10);
    if (entry == file_of(trial) || entry == pieces_of(trial)) {
      sizes[trial] += os::bytes_below(entry);
    }
  }
  return sizes;
}

files::Checkpoint CheckpointFiles::read_once(std::uint64_t trial) const {
  files::Checkpoint checkpoint = files::Checkpoint::load(file_of(trial));
  try {
    // Format 1 has a program's whole folder in the one file.
    if (files::is_packed_folder(checkpoint.state)) {
      return {FolderCheckpoint::from_packed(checkpoint.state).to_value()};
    }
    if (!FolderCheckpoint::is_one(checkpoint.state)) {
      return checkpoint;
    }
    FolderCheckpoint folder = FolderCheckpoint::from_value(checkpoint.state);
    for (const std::string& name : folder.piece_names()) {
      const std::string bytes = os::read_file(pieces_of(trial) / name, bounds::max_folder_bytes);
      const Tensor& piece = folder.pieces[name] =
          Tensor::copy_of(DType::u8, {std::ssize(bytes)}, bytes.data());
      if (FolderCheckpoint::name_of_piece(piece) != name) {
        throw BadFile(fmt::format("its piece {} is damaged", name));
      }
    }
    return {folder.to_value()};
  } catch (const Error& error) {
    throw BadFile(fmt::format("cannot read {}: {}", file_of(trial).string(), error.what()));
  }
}

std::optional<files::Checkpoint> CheckpointFiles::read(std::uint64_t trial) const {
  // Retry, since a running sweep may replace the checkpoint while it is read.
  constexpr int most_tries = 3;
  for (int tries = 1; has(trial); ++tries) {
    try {
      return read_once(trial);
    } catch (const BadFile&) {
      if (tries == most_tries) {
        throw;
      }
    }
  }
  return std::nullopt;
}

void CheckpointFiles::write(std::uint64_t trial, const files::Checkpoint& checkpoint) const {
  fs::create_directory(folder_);
  checkpoint.save(file_of(trial));
}

/// The pieces that the stored checkpoint names. Other files there are from interrupted writes.
std::set<std::string> CheckpointFiles::stored_pieces(std::uint64_t trial) const {
  try {
    return FolderCheckpoint::from_value(files::Checkpoint::load(file_of(trial)).state)
        .piece_names();
  } catch (const Error&) {
    return {};
  }
}

void CheckpointFiles::write(std::uint64_t trial, const FolderCheckpoint& checkpoint) const {
  const fs::path pieces = pieces_of(trial);
  const std::set<std::string> stored =
      fs::create_directories(pieces) ? std::set<std::string>() : stored_pieces(trial);
  std::vector<fs::path> written;
  for (const auto& [name, piece] : checkpoint.pieces) {
    if (!stored.contains(name) || !fs::exists(pieces / name)) {
      os::DraftFile file(written.emplace_back(pieces / name), os::DraftFile::Access::inherited);
      file.write({static_cast<const char*>(piece.data()), piece.byte_size()});
      file.replace(false);
    }
  }
  // Syncing many small files is quicker once all are written.
  written.push_back(pieces);
  std::ranges::for_each(written, os::sync_to_disk);
  write(trial,
        files::Checkpoint{FolderCheckpoint{checkpoint.newest, checkpoint.previous}.to_value()});
  for (const fs::path& file : os::entries_of(pieces)) {
    if (!checkpoint.pieces.contains(file.filename())) {
      fs::remove(file);
    }
  }
}

void CheckpointFiles::remove(std::uint64_t trial) const {
  fs::remove(file_of(trial));
  fs::remove_all(pieces_of(trial));
}

}  // namespace callsign::driver
