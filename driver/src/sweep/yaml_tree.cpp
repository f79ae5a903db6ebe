#include "sweep/yaml_tree.hpp"

#include "bounds.hpp"
#include "text/encoding.hpp"
#include "text/number.hpp"
#include "text/utf8.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <limits>
#include <set>
#include <sstream>

namespace callsign::driver {
namespace {

constexpr std::size_t max_nodes = 1'000'000;

/// Whether it is written as 1_000_000 is. Other words with underscores, such as 2024_01, are names.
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

Value read_scalar(const YAML::Node& node) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const std::string& text = node.Scalar();
  if (node.Tag() == "!" || node.Tag().ends_with(":str")) {
    return text;
  }
  static const Dict words{{"true", true},       {"True", true},
                          {"TRUE", true},       {"false", false},
                          {"False", false},     {"FALSE", false},
                          {".inf", infinity},   {".Inf", infinity},
                          {"-.Inf", -infinity}, {".NaN", std::numeric_limits<double>::quiet_NaN()},
                          {"-.inf", -infinity}, {".nan", std::numeric_limits<double>::quiet_NaN()}};
  const Value* word = words.find(text);
  try {
    return word != nullptr ? *word : read_number(text).value_or(text);
  } catch (const LimitExceeded& error) {
    throw YAML::Exception(node.Mark(), error.what());
  }
}

class Converter {
 public:
  YamlNode convert(const YAML::Node& node, int depth) {
    // Aliases can make a short file stand for a huge or endless tree.
    bytes_ += node.IsScalar() ? node.Scalar().size() : 0;
    if (++nodes_ > max_nodes || depth > bounds::max_nesting ||
        bytes_ > bounds::max_text_file_bytes) {
      throw YAML::Exception(node.Mark(), fmt::format("the file has over {} values, {} levels or {}",
                                                     max_nodes, bounds::max_nesting,
                                                     describe_bytes(bounds::max_text_file_bytes)));
    }
    YamlNode result;
    result.line = std::max(node.Mark().line, 0) + 1;
    if (node.IsScalar()) {
      result.scalar = read_scalar(node);
      result.text = node.Scalar();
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
    YamlNode merged;
    for (const auto& entry : node) {
      const std::string& key = entry.first.Scalar();
      if (!entry.first.IsScalar()) {
        throw YAML::Exception(entry.first.Mark(), "a key must be a word or a quoted text");
      }
      if (key.find(":\xc2\xa0") != std::string::npos) {
        throw YAML::Exception(entry.first.Mark(), "a no-break space follows a colon");
      }
      if (!keys.insert(key).second) {
        throw YAML::Exception(entry.first.Mark(), "the key " + key + " appears twice");
      }
      if (key == "<<") {
        merged = convert(entry.second, depth + 1);
        continue;
      }
      YamlNode& child = result.children.emplace_back(convert(entry.second, depth + 1));
      child.key = key;
      bytes_ += key.size();
      if (const Value typed = key.size() < 19 ? read_scalar(entry.first) : Value();
          typed.kind() == Value::Kind::integer) {
        child.integer_key = typed.as<std::int64_t>();
      }
      child.line = entry.first.Mark().line + 1;
    }
    for (const YamlNode& source :
         merged.kind == YamlNode::Kind::sequence ? merged.children : std::vector{merged}) {
      for (const YamlNode& child : source.children) {
        if (keys.insert(child.key).second) {
          result.children.push_back(child);
        }
      }
    }
  }

  std::size_t nodes_ = 0;
  std::size_t bytes_ = 0;
};

/// Editors and web pages leave these, and YAML would take them for a part of a key, or refuse them.
void require_plain_spaces(const std::filesystem::path& path, const std::string& text) {
  if (trim(text).starts_with('{')) {
    return;
  }
  std::istringstream lines(text);
  int number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    const std::string_view rest =
        std::string_view(line).substr(std::min(line.find_first_not_of(' '), line.size()));
    if (rest.find(":\xc2\xa0") != std::string_view::npos) {
      throw BadFile(fmt::format("{}:{}: a no-break space follows the colon; YAML needs a plain one",
                                path.string(), number));
    }
    if ((rest.starts_with('\t') || rest.starts_with("\xc2\xa0")) && !trim(rest).empty() &&
        !trim(rest).starts_with('#')) {
      throw BadFile(fmt::format("{}:{}: the line is indented with a {}; YAML needs plain spaces",
                                path.string(), number, rest[0] == '\t' ? "tab" : "no-break space"));
    }
  }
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

YamlNode YamlNode::of(const Value& value, int depth) {
  YamlNode node{Kind::scalar, 0, "", value};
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

const YamlNode* YamlNode::find(std::string_view name) const {
  const auto found = std::find_if(children.begin(), children.end(),
                                  [&](const YamlNode& child) { return child.key == name; });
  return found != children.end() ? &*found : nullptr;
}

Value YamlNode::to_value() const {
  if (kind == Kind::scalar || line == 0) {
    return scalar;
  }
  List items;
  Dict entries;
  for (const YamlNode& child : children) {
    if (kind == Kind::sequence) {
      items.push_back(child.to_value());
    } else {
      entries.set(child.integer_key ? Key(*child.integer_key) : Key(child.key), child.to_value());
    }
  }
  return kind == Kind::sequence ? Value(std::move(items)) : Value(std::move(entries));
}

YamlNode read_yaml(const std::filesystem::path& path, const std::string& encoding) {
  const std::string contents =
      with_line_feeds(read_text_file(path, bounds::max_text_file_bytes, encoding));
  std::istringstream text(contents);
  try {
    const std::vector<YAML::Node> documents = YAML::LoadAll(text);
    if (documents.size() > 1 && !documents[1].IsNull()) {
      throw YAML::Exception(documents[1].Mark(), "a second document starts here, after ---");
    }
    YamlNode root = Converter().convert(documents.empty() ? YAML::Node() : documents[0], 0);
    if (contents.find("\n\xc2\xa0") != std::string::npos) {
      require_plain_spaces(path, contents);
    }
    return root;
  } catch (const YAML::Exception& error) {
    require_plain_spaces(path, contents);
    throw BadFile(fmt::format("{}:{}: {}", path.string(), std::max(error.mark.line, 0) + 1,
                              error.msg == YAML::ErrorMsg::UNKNOWN_TOKEN
                                  ? "a value that starts with a sign such as @ must be in quotes"
                                  : mend_utf8(error.msg)));
  }
}

}  // namespace callsign::driver
