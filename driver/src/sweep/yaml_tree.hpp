#pragma once

#include <callsign/value.hpp>

#include <filesystem>
#include <string>
#include <vector>

namespace callsign::driver {

/// A YAML or JSON node that remembers its line, for error messages.
struct YamlNode {
  enum class Kind { scalar, sequence, mapping };

  Kind kind = Kind::scalar;
  int line = 1;
  std::string key{};  ///< In its parent, if that is a mapping.
  Value scalar{};
  std::vector<YamlNode> children{};
  /// Of a scalar, as it was written.
  std::string text{};
  /// If `key` is an unquoted integer.
  std::optional<std::int64_t> integer_key{};

  /// For settings that a program gives. They have no lines, and `to_value` returns them unchanged.
  static YamlNode of(const Value& value, int depth = 0);

  const YamlNode* find(std::string_view name) const;
  Value to_value() const;
};

/// Empty unless the text is a number.
std::optional<Value> read_number(std::string text);

/// Unquoted numbers, true, false and null get their types; everything else is a str. Throws
/// BadFile, with the line.
YamlNode read_yaml(const std::filesystem::path& path, const std::string& encoding);

}  // namespace callsign::driver
