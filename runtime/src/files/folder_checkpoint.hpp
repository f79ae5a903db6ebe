// A program's checkpoint: the two latest versions of its folder. Files are cut into pieces that are
// named by their contents, so what has not changed is neither sent nor written again.
#pragma once

#include "files/folder.hpp"

#include <set>

namespace callsign::files {

/// Contents by name.
using Pieces = std::map<std::string, Tensor>;

struct FolderVersion {
  struct Piece {
    std::string name;
    std::uint64_t size;

    friend bool operator==(const Piece&, const Piece&) = default;
  };

  struct Entry {
    Listed listed;
    std::vector<Piece> pieces{};
  };

  /// By relative path.
  std::map<std::string, Entry> entries{};
  /// What the program's executor needs to go on from here.
  Dict notes{};

  /// Reads the files that differ from `before`, and adds to `fresh` the pieces that are not `held`.
  /// Throws BadFile if a file has gone or become shorter.
  static FolderVersion read(const std::filesystem::path& folder, const Listing& listing,
                            const FolderVersion& before, const std::set<std::string>& held,
                            Pieces& fresh);
};

struct FolderCheckpoint {
  FolderVersion newest{};
  /// For a program that can't load the newest.
  FolderVersion previous{};
  /// In an update, only those that the receiver lacks.
  Pieces pieces{};

  static std::string name_of_piece(const Tensor& contents);
  /// Of all that the two versions need.
  std::set<std::string> piece_names() const;
  /// Makes an update whole. Throws BadMessage if `earlier` doesn't have what it lacks.
  void complete_from(const FolderCheckpoint& earlier);

  /// One of the versions, as folder.hpp has it. Throws BadFile if a piece is missing.
  Value packed(const FolderVersion& version) const;
  static FolderCheckpoint from_packed(const Value& packed);

  Value to_value() const;
  static bool is_one(const Value& value);
  /// Throws BadMessage.
  static FolderCheckpoint from_value(const Value& value);
};

}  // namespace callsign::files
