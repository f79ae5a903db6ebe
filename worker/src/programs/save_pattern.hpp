#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace callsign::worker {

/// The same for the files of a series, such as model-3.pt and model-4.pt, or step-3/part-0 and
/// step-4/part-0.
std::string series_of(std::string file);

bool is_named_as_log(const std::filesystem::path& file);

/// Learns which files a program writes each time it saves, and so whether it is between two saves.
/// A new save starts when the program writes a file that the present one has written already.
class SavePattern {
 public:
  /// The files of a series may count as one.
  enum class Names { exact, without_numbers };

  explicit SavePattern(Names names) : names_(names) {}

  void wrote(const std::string& file);
  void removed(const std::string& file);
  /// Some events were lost, so nothing is known until the next save starts.
  void lose_track();
  /// Some files of the present save were missed, so nothing is learnt from it.
  void skip_save() { is_skipped_ = true; }

  /// How many files have been in every save so far. It is 0 until one has been written twice.
  std::size_t usual_count() const { return usual_ && has_repeated_ ? usual_->size() : 0; }
  /// The present save has written all of those, and nothing else since.
  bool is_complete() const;
  /// It lacks one of them. That needs two earlier saves, since the first may also write settings.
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
