#pragma once

#include "sweep/yaml_tree.hpp"
#include "text/words.hpp"

namespace callsign::driver {

/// "FILE:LINE: ", or nothing for settings that a program gave.
std::string place_in(const std::filesystem::path& file, int line);

/// Takes typed settings out of a sweep file's nodes. Each mistake throws BadFile, with its line, or
/// BadOption if there is no file.
class SettingsReader {
 public:
  explicit SettingsReader(std::filesystem::path file) : file_(std::move(file)) {}

  [[noreturn]] void refuse(const YamlNode& node, const std::string& problem) const;
  const YamlNode& required(const YamlNode& node, const char* key) const;
  const std::vector<YamlNode>& entries(const YamlNode& node) const;
  void allow_only(const YamlNode& node, const Words& keys) const;

  std::string word(const YamlNode& node) const;
  std::string choice(const YamlNode& node, const Words& choices) const;
  bool truth(const YamlNode& node) const;
  /// An int or a finite float. Text that holds one counts, since PyYAML leaves 1e-4 a string.
  Value number(const YamlNode& node) const;
  double real(const YamlNode& node) const;
  std::int64_t integer(const YamlNode& node) const;
  int positive(const YamlNode& node) const;

 private:
  [[noreturn]] void expected(const YamlNode& node, const char* what) const;

  std::filesystem::path file_;
};

}  // namespace callsign::driver
