#include "yaml.hpp"

#include "bounds.hpp"
#include "text/encoding.hpp"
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
  SettingNode convert(const YAML::Node& node, int depth) {
    // Aliases can make a short file stand for a huge or endless tree.
    bytes_ += node.IsScalar() ? node.Scalar().size() : 0;
    if (++nodes_ > max_nodes || depth > bounds::max_nesting ||
        bytes_ > bounds::max_text_file_bytes) {
      throw YAML::Exception(node.Mark(), fmt::format("the file has over {} values, {} levels or {}",
                                                     max_nodes, bounds::max_nesting,
                                                     describe_bytes(bounds::max_text_file_bytes)));
    }
    SettingNode result;
    result.line = std::max(node.Mark().line, 0) + 1;
    if (node.IsScalar()) {
      result.scalar = read_scalar(node);
      result.text = node.Scalar();
    } else if (node.IsSequence()) {
      result.kind = SettingNode::Kind::sequence;
      for (const auto& item : node) {
        result.children.push_back(convert(item, depth + 1));
      }
    } else if (node.IsMap()) {
      result.kind = SettingNode::Kind::mapping;
      add_entries(node, depth, result);
    }
    return result;
  }

 private:
  void add_entries(const YAML::Node& node, int depth, SettingNode& result) {
    std::set<std::string> keys;
    SettingNode merged;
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
      SettingNode& child = result.children.emplace_back(convert(entry.second, depth + 1));
      child.key = key;
      bytes_ += key.size();
      if (const Value typed = key.size() < 19 ? read_scalar(entry.first) : Value();
          typed.kind() == Value::Kind::integer) {
        child.integer_key = typed.as<std::int64_t>();
      }
      child.line = entry.first.Mark().line + 1;
    }
    for (const SettingNode& source :
         merged.kind == SettingNode::Kind::sequence ? merged.children : std::vector{merged}) {
      for (const SettingNode& child : source.children) {
        if (keys.insert(child.key).second) {
          result.children.push_back(child);
        }
      }
    }
  }

  std::size_t nodes_ = 0;
  std::size_t bytes_ = 0;
};

/// Rejects tab indents and no-break spaces, which YAML would refuse or read as part of a key.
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

SettingNode read_yaml(const std::filesystem::path& path, const std::string& encoding) {
  if (path.extension() == ".py") {
    throw BadFile(fmt::format(
        "{0} is not a sweep file; write one in YAML that says `program: {0}`, or that names a "
        "function, and give this file with --module",
        path.string()));
  }
  const std::string contents =
      with_line_feeds(read_text_file(path, bounds::max_text_file_bytes, encoding));
  std::istringstream text(contents);
  try {
    const std::vector<YAML::Node> documents = YAML::LoadAll(text);
    if (documents.size() > 1 && !documents[1].IsNull()) {
      throw YAML::Exception(documents[1].Mark(), "a second document starts here, after ---");
    }
    SettingNode root = Converter().convert(documents.empty() ? YAML::Node() : documents[0], 0);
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
