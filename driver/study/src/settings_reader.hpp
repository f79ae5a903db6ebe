#pragma once

#include "study/setting_node.hpp"
#include "text/words.hpp"

#include <filesystem>

namespace callsign::driver {

/// Returns "FILE:LINE: ", or "" for settings that came from a program instead of a file.
std::string place_in(const std::filesystem::path& file, int line);

/// Takes typed settings out of a sweep file's nodes. Each mistake throws BadFile, with its line, or
/// BadOption if there is no file.
class SettingsReader {
 public:
  explicit SettingsReader(std::filesystem::path file) : file_(std::move(file)) {}

  [[noreturn]] void refuse(const SettingNode& node, const std::string& problem) const;
  const SettingNode& required(const SettingNode& node, const char* key) const;
  const std::vector<SettingNode>& entries(const SettingNode& node) const;
  void allow_only(const SettingNode& node, const Words& keys) const;

  std::string word(const SettingNode& node) const;
  std::string choice(const SettingNode& node, const Words& choices) const;
  bool truth(const SettingNode& node) const;
  /// Reads an int or a finite float. Numeric strings count, since PyYAML reads 1e-4 as a string.
  Value number(const SettingNode& node) const;
  double real(const SettingNode& node) const;
  std::int64_t integer(const SettingNode& node) const;
  int positive(const SettingNode& node) const;

 private:
  [[noreturn]] void expected(const SettingNode& node, const char* what) const;

  std::filesystem::path file_;
};

}  // namespace callsign::driver
