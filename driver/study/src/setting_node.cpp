#include "study/setting_node.hpp"

#include "bounds.hpp"
#include "text/number.hpp"

#include <fmt/core.h>

namespace callsign::driver {
namespace {

/// Whether `text` is grouped like 1_000_000. Other text with underscores, like 2024_01, is a name.
bool is_grouped(std::string_view text) {
  const std::size_t first = text.find('_');
  const std::size_t sign = text.starts_with('-') ? 1 : 0;
  bool is_regular =
      first > sign && first <= sign + 3 && (text.size() - first) % 4 == 0 && text[sign] != '0';
  for (std::size_t at = sign; is_regular && at < text.size(); ++at) {
    is_regular = at >= first && (at - first) % 4 == 0
                     ? text[at] == '_'
                     : std::isdigit(static_cast<unsigned char>(text[at])) != 0;
  }
  return is_regular;
}

}  // namespace

/// Reads 1e-4 as a float and 010 as ten, as people mean them, whatever YAML 1.1 says.
std::optional<Value> read_number(std::string text) {
  if (is_grouped(text)) {
    std::erase(text, '_');
  }
  const std::string_view digits = std::string_view(text).substr(text.starts_with('+') ? 1 : 0);
  if (digits.find_first_not_of("0123456789+-.eE") != std::string_view::npos ||
      text.starts_with("+-")) {
    return std::nullopt;
  }
  std::int64_t integer = 0;
  double real = 0;
  const std::errc as_integer = parse_all(digits, integer);
  const std::errc as_real = parse_all(digits, real);
  if (as_integer == std::errc::result_out_of_range || as_real == std::errc::result_out_of_range) {
    throw LimitExceeded(text + " does not fit in 64 bits; quote it to pass it as a str");
  }
  if (as_integer == std::errc()) {
    return integer;
  }
  return as_real == std::errc() ? std::optional<Value>(real) : std::nullopt;
}

SettingNode SettingNode::of(const Value& value, int depth) {
  SettingNode node{Kind::scalar, 0, "", value};
  const auto* dict = value.get_if<Dict>();
  if (depth > bounds::max_nesting) {
    throw LimitExceeded(fmt::format("the settings have over {} levels", bounds::max_nesting));
  }
  if (const List* items = value.items()) {
    node.kind = Kind::sequence;
    for (const Value& item : *items) {
      node.children.push_back(of(item, depth + 1));
    }
  } else if (dict != nullptr) {
    node.kind = Kind::mapping;
    for (const auto& [name, item] : *dict) {
      const auto* text = std::get_if<std::string>(&name);
      node.children.emplace_back(of(item, depth + 1)).key =
          text != nullptr ? *text : detail::quote_key(name);
    }
  }
  return node;
}

const SettingNode* SettingNode::find(std::string_view name) const {
  const auto found =
      std::ranges::find_if(children, [&](const SettingNode& child) { return child.key == name; });
  return found != children.end() ? &*found : nullptr;
}

const SettingNode* SettingNode::given(std::string_view name) const {
  const SettingNode* child = find(name);
  return child != nullptr && (child->kind != Kind::scalar || !child->scalar.is_none()) ? child
                                                                                       : nullptr;
}

Value SettingNode::to_value() const {
  if (kind == Kind::scalar || line == 0) {
    return scalar;
  }
  List items;
  Dict entries;
  for (const SettingNode& child : children) {
    if (kind == Kind::sequence) {
      items.push_back(child.to_value());
    } else {
      entries.set(child.integer_key ? Key(*child.integer_key) : Key(child.key), child.to_value());
    }
  }
  return kind == Kind::sequence ? Value(std::move(items)) : Value(std::move(entries));
}

}  // namespace callsign::driver
