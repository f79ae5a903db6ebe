#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace callsign::worker {

/// Returns a key that the files of a numbered series share, such as model-3.pt and model-4.pt, or
/// step-3/part-0 and step-4/part-0.
std::string series_of(std::string file);

bool is_named_as_log(const std::filesystem::path& file);

/// Learns which files a program writes each time it saves, and so whether it is between two saves.
/// A new save starts when the program writes a file that the present one has written already.
class SavePattern {
 public:
  /// With `without_numbers`, all the files of a series count as one file.
  enum class Names { exact, without_numbers };

  explicit SavePattern(Names names) : names_(names) {}

  void wrote(const std::string& file);
  void removed(const std::string& file);
  /// Some events were lost, so nothing is known until the next save starts.
  void lose_track();
  /// Some files of the current save were missed, so it is left out of the pattern.
  void skip_save() { is_skipped_ = true; }

  /// How many files have been in every save so far. It is 0 until one has been written twice.
  std::size_t usual_count() const { return usual_ && has_repeated_ ? usual_->size() : 0; }
  /// Whether the current save has written all the usual files, and ends with one of them.
  bool is_complete() const;
  /// Whether it lacks a usual file. Needs two earlier saves, since the first may add settings.
  bool is_partial() const;
  std::uint64_t saves_ended() const { return saves_ended_; }

 private:
  bool has_usual_files() const;
  void end_save();

  Names names_;
  /// The present save's files, as a set and in order.
  std::set<std::string> written_;
  std::vector<std::string> order_;
  std::string last_file_;
  std::optional<std::set<std::string>> usual_;
  /// The file with which the last save started.
  std::string first_;
  bool is_lost_ = false;
  bool is_skipped_ = false;
  bool has_repeated_ = false;
  std::uint64_t saves_ended_ = 0;
};

}  // namespace callsign::worker
