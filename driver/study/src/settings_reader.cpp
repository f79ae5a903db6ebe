#include "settings_reader.hpp"

#include "search/distribution.hpp"
#include "signature/check.hpp"
#include "text/json.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace callsign::driver {

std::string place_in(const std::filesystem::path& file, int line) {
  if (file.empty()) {
    return "";
  }
  return line > 0 ? fmt::format("{}:{}: ", file.string(), line) : file.string() + ": ";
}

void SettingsReader::refuse(const SettingNode& node, const std::string& problem) const {
  detail::raise(file_.empty() ? ErrorKind::bad_option : ErrorKind::bad_file,
                place_in(file_, node.line) + problem);
}

void SettingsReader::expected(const SettingNode& node, const char* what) const {
  refuse(node, fmt::format("{} must be {}, not {}", node.key.empty() ? "each item" : node.key, what,
                           abridge(to_json(node.to_value()), 80)));
}

const SettingNode& SettingsReader::required(const SettingNode& node, const char* key) const {
  const SettingNode* child = node.find(key);
  if (child == nullptr) {
    refuse(node, fmt::format("{} has no {}", node.key.empty() ? "the sweep" : node.key, key));
  }
  return *child;
}

const std::vector<SettingNode>& SettingsReader::entries(const SettingNode& node) const {
  if (node.kind != SettingNode::Kind::mapping) {
    refuse(node, node.key + " must be a mapping of names to settings");
  }
  return node.children;
}

void SettingsReader::allow_only(const SettingNode& node, const Words& keys) const {
  for (const SettingNode& entry : entries(node)) {
    if (std::ranges::find(keys, entry.key) == keys.end()) {
      const std::string near = suggestion(entry.key, keys);
      refuse(entry,
             fmt::format("unknown key {}{}{}", entry.key, node.key.empty() ? "" : " in " + node.key,
                         near.empty() ? "; the keys here are " + join(keys) : near));
    }
  }
}

std::string SettingsReader::word(const SettingNode& node) const {
  const auto* text = node.scalar.get_if<std::string>();
  if (text == nullptr) {
    expected(node, "a word");
  }
  return *text;
}

std::string SettingsReader::choice(const SettingNode& node, const Words& choices) const {
  std::string given = word(node);
  if (std::ranges::find(choices, given) == choices.end()) {
    const std::string near = choices.size() > 5 ? suggestion(given, choices) : "";
    refuse(node, near.empty()
                     ? fmt::format("{} must be {}, not {}", node.key, join(choices, " or "), given)
                     : fmt::format("there is no {} {}{}", node.key, given, near));
  }
  return given;
}

bool SettingsReader::truth(const SettingNode& node) const {
  if (node.scalar.kind() != Value::Kind::boolean) {
    expected(node, "true or false");
  }
  return node.scalar.as<bool>();
}

Value SettingsReader::number(const SettingNode& node) const {
  const auto* text = node.scalar.get_if<std::string>();
  Value given = text != nullptr ? read_number(*text).value_or(Value()) : node.scalar;
  if (given.kind() == Value::Kind::tensor) {
    given = fit_scalar(given, DType::f64).value_or(Value());
  }
  if (!std::isfinite(as_number(given).value_or(NAN))) {
    expected(node, "a number");
  }
  return given;
}

double SettingsReader::real(const SettingNode& node) const {
  return as_number(number(node)).value_or(0);
}

std::int64_t SettingsReader::integer(const SettingNode& node) const {
  const Value given = number(node);
  if (const auto* whole = given.get_if<std::int64_t>()) {
    return *whole;
  }
  const double held = *given.get_if<double>();
  if (std::trunc(held) != held || std::abs(held) > 0x1p53) {
    expected(node, "a whole number");
  }
  return static_cast<std::int64_t>(held);
}

int SettingsReader::positive(const SettingNode& node) const {
  const std::int64_t given = integer(node);
  if (given < 1 || given > INT32_MAX) {
    expected(node, given < 1 ? "at least 1" : "less than 2^31");
  }
  return static_cast<int>(given);
}

}  // namespace callsign::driver
