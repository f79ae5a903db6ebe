// A program's checkpoint: the two latest versions of its folder. Files are cut into pieces that are
// named by their contents, so what has not changed is neither sent nor written again.
#pragma once

#include "files/folder.hpp"

#include <set>

namespace callsign::files {

/// Maps each piece's name to its contents.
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
  /// What the program's executor needs to resume from this version.
  Dict notes{};

  /// Reads the files that differ from `before`, and adds to `fresh` the pieces that are not `held`.
  /// Throws BadFile if a file has gone or become shorter.
  static FolderVersion read(const std::filesystem::path& folder, const Listing& listing,
                            const FolderVersion& before, const std::set<std::string>& held,
                            Pieces& fresh);
};

struct FolderCheckpoint {
  FolderVersion newest{};
  /// The fallback for a program that can't load the newest version.
  FolderVersion previous{};
  /// In an update, this holds only the pieces that the receiver lacks.
  Pieces pieces{};

  static std::string name_of_piece(const Tensor& contents);
  /// The names of all the pieces that the two versions use.
  std::set<std::string> piece_names() const;
  /// Fills in an update's missing pieces from `earlier`. Throws BadMessage if one is in neither.
  void complete_from(const FolderCheckpoint& earlier);

  /// Packs a version in the format of folder.hpp. Throws BadFile if a piece is missing.
  Value packed(const FolderVersion& version) const;
  static FolderCheckpoint from_packed(const Value& packed);

  Value to_value() const;
  static bool is_one(const Value& value);
  /// Throws BadMessage.
  static FolderCheckpoint from_value(const Value& value);
};

}  // namespace callsign::files
