#include "sweep/yaml_tree.hpp"

#include "bounds.hpp"
#include "text/encoding.hpp"
#include "text/utf8.hpp"

#include <fmt/core.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <charconv>
#include <limits>
#include <set>
#include <sstream>

namespace callsign::driver {
namespace {

constexpr std::size_t max_nodes = 1'000'000;

template <class Number>
std::errc parse_whole(std::string_view text, Number& number) {
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
  return parsed.ptr == text.data() + text.size() ? parsed.ec : std::errc::invalid_argument;
}

/// Reads 1e-4 as a float and 010 as ten, as people mean them, whatever YAML 1.1 says.
std::optional<Value> read_number(const std::string& text, const YAML::Mark& mark) {
  const std::string_view digits = std::string_view(text).substr(text.starts_with('+') ? 1 : 0);
  if (digits.find_first_not_of("0123456789+-.eE") != std::string_view::npos) {
    return std::nullopt;
  }
  std::int64_t integer = 0;
  double real = 0;
  const std::errc as_integer = parse_whole(digits, integer);
  const std::errc as_real = parse_whole(digits, real);
  if (as_integer == std::errc::result_out_of_range || as_real == std::errc::result_out_of_range) {
    throw YAML::Exception(mark, text + " does not fit in 64 bits; quote it to pass it as a str");
  }
  if (as_integer == std::errc()) {
    return integer;
  }
  return as_real == std::errc() ? std::optional<Value>(real) : std::nullopt;
}

Value read_scalar(const YAML::Node& node) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const std::string& text = node.Scalar();
  if (node.Tag() == "!" || node.Tag().ends_with(":str")) {
    return text;
  }
  static const Dict words{
      {"true", true},     {"True", true},       {"TRUE", true},
      {"false", false},   {"False", false},     {"FALSE", false},
      {".inf", infinity}, {"-.inf", -infinity}, {".nan", std::numeric_limits<double>::quiet_NaN()}};
  const Value* word = words.find(text);
  return word != nullptr ? *word : read_number(text, node.Mark()).value_or(text);
}

class Converter {
 public:
  YamlNode convert(const YAML::Node& node, int depth) {
    // Aliases can make a short file stand for a huge or endless tree.
    if (++nodes_ > max_nodes || depth > bounds::max_nesting) {
      throw YAML::Exception(node.Mark(),
                            fmt::format("the file has over {} values, or over {} levels", max_nodes,
                                        bounds::max_nesting));
    }
    YamlNode result;
    result.line = std::max(node.Mark().line, 0) + 1;
    if (node.IsScalar()) {
      result.scalar = read_scalar(node);
    } else if (node.IsSequence()) {
      result.kind = YamlNode::Kind::sequence;
      for (const auto& item : node) {
        result.children.push_back(convert(item, depth + 1));
      }
    } else if (node.IsMap()) {
      result.kind = YamlNode::Kind::mapping;
      add_entries(node, depth, result);
    }
    return result;
  }

 private:
  void add_entries(const YAML::Node& node, int depth, YamlNode& result) {
    std::set<std::string> keys;
    for (const auto& entry : node) {
      const std::string& key = entry.first.Scalar();
      if (!entry.first.IsScalar()) {
        throw YAML::Exception(entry.first.Mark(), "a key must be a word or a quoted text");
      }
      if (!keys.insert(key).second) {
        throw YAML::Exception(entry.first.Mark(), "the key " + key + " appears twice");
      }
      YamlNode& child = result.children.emplace_back(convert(entry.second, depth + 1));
      child.key = key;
      child.line = entry.first.Mark().line + 1;
    }
  }

  std::size_t nodes_ = 0;
};

}  // namespace

const YamlNode* YamlNode::find(std::string_view name) const {
  const auto found = std::find_if(children.begin(), children.end(),
                                  [&](const YamlNode& child) { return child.key == name; });
  return found != children.end() ? &*found : nullptr;
}

Value YamlNode::to_value() const {
  List items;
  Dict entries;
  for (const YamlNode& child : children) {
    if (kind == Kind::sequence) {
      items.push_back(child.to_value());
    } else {
      entries.set(child.key, child.to_value());
    }
  }
  if (kind == Kind::scalar) {
    return scalar;
  }
  return kind == Kind::sequence ? Value(std::move(items)) : Value(std::move(entries));
}

YamlNode read_yaml(const std::filesystem::path& path) {
  std::istringstream text(with_line_feeds(read_text_file(path, bounds::max_text_file_bytes)));
  try {
    return Converter().convert(YAML::Load(text), 0);
  } catch (const YAML::Exception& error) {
    throw BadFile(fmt::format("{}:{}: {}", path.string(), std::max(error.mark.line, 0) + 1,
                              error.msg == YAML::ErrorMsg::UNKNOWN_TOKEN
                                  ? "a value that starts with a sign such as @ must be in quotes"
                                  : mend_utf8(error.msg)));
  }
}

}  // namespace callsign::driver
