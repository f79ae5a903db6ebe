#pragma once

#include <callsign/value.hpp>

#include <string>
#include <vector>

namespace callsign::driver {

/// A YAML or JSON node that remembers its line, for error messages.
struct SettingNode {
  enum class Kind { scalar, sequence, mapping };

  Kind kind = Kind::scalar;
  int line = 1;
  std::string key{};  ///< This node's key, if its parent is a mapping.
  Value scalar{};
  std::vector<SettingNode> children{};
  /// A scalar's original text.
  std::string text{};
  /// Set if `key` is an unquoted integer.
  std::optional<std::int64_t> integer_key{};

  /// Wraps settings from a program. The nodes have no lines, and `to_value` returns them unchanged.
  static SettingNode of(const Value& value, int depth = 0);

  const SettingNode* find(std::string_view name) const;
  /// Like `find`, but a key with no value counts as absent.
  const SettingNode* given(std::string_view name) const;
  Value to_value() const;
};

/// Empty unless the text is a number.
std::optional<Value> read_number(std::string text);

}  // namespace callsign::driver
