#include "metric_lines.hpp"

#include "text/json.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <regex>

namespace callsign::worker {
namespace {

/// JSON has no NaN or Infinity, so they pass through the parser as strings with this prefix.
constexpr std::string_view non_finite_mark = "\x7f";

std::string quote_non_finite(std::string_view line) {
  std::string quoted;
  bool in_string = false;
  while (!line.empty()) {
    std::size_t length = in_string && line[0] == '\\' ? 2 : 1;
    in_string = in_string != (line[0] == '"');
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      length = !in_string && line.starts_with(word) ? word.size() : length;
    }
    const std::string_view piece = line.substr(0, length);
    quoted += length > 2 ? fmt::format("\"{}{}\"", non_finite_mark, piece) : std::string(piece);
    line.remove_prefix(piece.size());
  }
  return quoted;
}

std::optional<double> parse_real(std::string_view text) {
  text.remove_prefix(text.starts_with('+') ? 1 : 0);
  double number = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
  // Reject 1,234.5 or 1.5D-03, of which from_chars reads only the start.
  const std::string_view rest(parsed.ptr, text.data() + text.size());
  const bool goes_on = rest.size() > 1 &&
                       std::string_view(",_.Dd").find(rest[0]) != std::string_view::npos &&
                       std::string_view("0123456789+-").find(rest[1]) != std::string_view::npos;
  return parsed.ec == std::errc() && !goes_on ? std::optional(number) : std::nullopt;
}

void restore_non_finite(Value& value) {
  if (const auto* text = value.get_if<std::string>()) {
    if (const auto number =
            text->starts_with(non_finite_mark) ? parse_real(text->substr(1)) : std::nullopt) {
      value = *number;
    }
  } else if (auto* dict = value.get_if<Dict>()) {
    for (const Dict::Entry& entry : *dict) {
      restore_non_finite(*dict->find(entry.first));
    }
  } else if (List* items = value.items()) {
    std::ranges::for_each(*items, restore_non_finite);
  }
}

/// Strips ANSI colour sequences.
std::string uncoloured(std::string_view line) {
  std::string plain;
  for (std::size_t start = 0; (start = line.find("\x1b[")) != std::string_view::npos;) {
    plain += line.substr(0, start);
    line.remove_prefix(
        std::min(line.find_first_not_of("0123456789;?", start + 2), line.size() - 1) + 1);
  }
  return plain += line;
}

}  // namespace

struct MetricLines::Pattern {
  std::string name;
  std::regex expression;
};

MetricLines::MetricLines(const Words& patterns) {
  for (const std::string& text : patterns) {
    const std::size_t equals = text.find('=');
    try {
      patterns_.push_back({text.substr(0, equals), std::regex(text.substr(equals + 1))});
    } catch (const std::regex_error& error) {
      throw BadFile(
          fmt::format("the metric pattern {} is not a regular expression: {}", text, error.what()));
    }
    if (equals == 0 || equals == std::string::npos ||
        patterns_.back().expression.mark_count() == 0) {
      throw BadFile(fmt::format(
          R"(the metric pattern {} needs a name, and a group around the number: 'loss=loss: (\S+)')",
          text));
    }
  }
}

MetricLines::~MetricLines() = default;

Dict MetricLines::read_json(std::string_view line) {
  line = trim(line);
  try {
    if (std::optional<Value> object =
            line.starts_with('{')
                ? parse_json(quote_non_finite(line), nullptr, bounds::max_nesting / 2)
                : std::nullopt) {
      restore_non_finite(*object);
      return std::move(*object->get_if<Dict>());
    }
  } catch (const Error&) {
    return {};  // The line is ordinary output.
  }
  return {};
}

Dict MetricLines::match(std::string_view line) const {
  // std::regex takes stack in proportion to its input.
  const std::string plain =
      patterns_.empty() ? "" : uncoloured(line).substr(0, bounds::max_pattern_line_bytes);
  Dict found;
  for (const Pattern& pattern : patterns_) {
    for (std::sregex_iterator each(plain.begin(), plain.end(), pattern.expression), end;
         each != end; ++each) {
      if (const std::optional<double> number = parse_real(trim(each->str(1)))) {
        found.set(pattern.name, *number);
      }
    }
  }
  return found;
}

}  // namespace callsign::worker
