#include "rows/rows.hpp"

#include "bounds.hpp"
#include "delimited.hpp"
#include "files/reference.hpp"
#include "signature/from_text.hpp"
#include "text/encoding.hpp"
#include "text/json.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>

namespace callsign::cli {
namespace {

/// Python's json module writes NaN and Infinity unquoted, which JSON forbids. They pass through the
/// parser as strings that start with this mark, a Unicode noncharacter meant for internal use.
constexpr std::string_view bare_word_mark = "\ufdd0";

std::string with_bare_words_quoted(std::string_view json) {
  std::string result;
  for (bool in_string = false; !json.empty();) {
    std::size_t length = in_string && json[0] == '\\' ? 2 : 1;
    in_string = in_string != (json[0] == '"');
    bool is_bare = false;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (!in_string && json.starts_with(word)) {
        is_bare = true;
        length = word.size();
      }
    }
    const std::string_view taken = json.substr(0, length);
    result += is_bare ? fmt::format("\"{}{}\"", bare_word_mark, taken) : taken;
    json.remove_prefix(taken.size());
  }
  return result;
}

void restore_bare_words(Value& value) {
  if (const auto* text = value.get_if<std::string>();
      text != nullptr && text->starts_with(bare_word_mark)) {
    value = std::strtod(text->c_str() + bare_word_mark.size(), nullptr);
  } else if (List* items = value.items()) {
    std::ranges::for_each(*items, restore_bare_words);
  } else if (auto* dict = value.get_if<Dict>()) {
    for (const Dict::Entry& entry : *dict) {
      restore_bare_words(*dict->find(entry.first));
    }
  }
}

std::optional<Value> parse_as_python_writes(std::string_view json, std::string* problem = nullptr) {
  std::optional<Value> value = parse_json(json);
  if (!value && (value = parse_json(with_bare_words_quoted(json), problem))) {
    restore_bare_words(*value);
  }
  return value;
}

Value read_json_argument(const RowsRequest& request, const Parameter* parameter,
                         const Value& value) {
  if (parameter == nullptr) {
    return value;
  }
  const auto* text = value.get_if<std::string>();
  const std::optional<Value> loaded =
      text != nullptr ? load_if_reference(request, *parameter, *text) : std::nullopt;
  return loaded ? *loaded : value_from_json(request.signature, *parameter, value);
}

/// An object gives arguments by name, an array by position, and anything else is the first.
Arguments json_arguments(const RowsRequest& request, const Value& row) {
  const std::vector<Parameter>& parameters = request.signature.parameters;
  Arguments arguments;
  if (const auto* dict = row.get_if<Dict>()) {
    for (const auto& [key, value] : *dict) {
      const Parameter* parameter = parameter_named(request.signature, std::get<std::string>(key));
      if (!value.is_none() || parameter == nullptr || !parameter->default_value ||
          parameter->type.kind == Type::Kind::optional || parameter->type.kind == Type::Kind::any) {
        arguments.keywords.push_back(
            {parameter != nullptr ? parameter->name : std::get<std::string>(key),
             read_json_argument(request, parameter, value)});
      }
    }
    return arguments;
  }
  for (const Value& value : row.items() != nullptr ? *row.items() : List{row}) {
    const std::size_t position = arguments.positional.size();
    arguments.positional.push_back(read_json_argument(
        request, position < parameters.size() ? &parameters[position] : nullptr, value));
  }
  return arguments;
}

template <class Parse>
CallRow json_row(const RowsRequest& request, std::size_t line, const Parse& parse) {
  try {
    return {line, json_arguments(request, parse())};
  } catch (const Error& error) {
    return {line, {}, fmt::format("line {}: {}", line, error.what())};
  }
}

void read_json_lines(const RowsRequest& request, std::string_view text, const TakeRow& take) {
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (!trim_cell(line).empty()) {
      take(json_row(request, number, [&] {
        std::string problem;
        const std::optional<Value> row = parse_as_python_writes(trim_cell(line), &problem);
        return row ? *row : throw BadFile("it is not JSON: " + problem);
      }));
    }
  }
}

/// Parses the text as one document, or returns nothing if it is JSON Lines. A broken document is
/// rejected whole: some of its lines may be valid JSON, and must not be mistaken for rows.
std::optional<Value> read_json_document(const RowsRequest& request, std::string_view text,
                                        bool is_named_json) {
  const std::string_view first_line = trim_cell(trim(text).substr(0, trim(text).find('\n')));
  if (!is_named_json && first_line != "[" && first_line != "{") {
    return std::nullopt;
  }
  std::string problem;
  std::optional<Value> whole = parse_as_python_writes(text, &problem);
  if (!whole && !first_line.empty() && !parse_as_python_writes(first_line)) {
    throw BadFile(fmt::format("{} is not JSON: {}", request.path.string(), abridge(problem, 300)));
  }
  return whole;
}

}  // namespace

std::string essence_of(std::string_view name) {
  std::string essence;
  for (const char letter : trim_cell(name)) {
    const auto byte = static_cast<unsigned char>(letter);
    // Keep non-ASCII text, or a foreign name could shrink to a parameter's. Drop no-break spaces.
    if (std::isalnum(byte) != 0 || byte >= 0x80) {
      essence += static_cast<char>(std::tolower(byte));
    }
    essence.resize(essence.size() - (essence.ends_with("\u00a0") ? 2 : 0));
  }
  return essence;
}

const Parameter* parameter_named(const Signature& signature, std::string_view name) {
  if (const Parameter* exact = signature.find_parameter(trim_cell(name))) {
    return exact;
  }
  const auto means = [essence = essence_of(name)](const Parameter& parameter) {
    return !essence.empty() && essence_of(parameter.name) == essence;
  };
  const std::vector<Parameter>& parameters = signature.parameters;
  return std::ranges::count_if(parameters, means) == 1 ? &*std::ranges::find_if(parameters, means)
                                                       : nullptr;
}

std::optional<Value> load_if_reference(const RowsRequest& request, const Parameter& parameter,
                                       std::string_view text) {
  const Type::Kind kind = without_optional(parameter.type).kind;
  if (!text.starts_with('@') || kind == Type::Kind::str || kind == Type::Kind::bytes ||
      kind == Type::Kind::any) {
    return std::nullopt;
  }
  return files::load_reference(text.substr(1), request.path.parent_path(),
                               column_types(&parameter));
}

void read_rows(const RowsRequest& request, const TakeRow& take) {
  const std::string text =
      with_line_feeds(read_text_file(request.path, bounds::max_rows_file_bytes, request.encoding));
  const std::string ending = essence_of(request.path.extension().string());
  if (ending != "jsonl" && ending != "ndjson" && ending != "json" &&
      (ending == "csv" || !trim_cell(text).starts_with('{'))) {
    read_table(request, text, take);
  } else if (const std::optional<Value> whole =
                 read_json_document(request, text, ending == "json")) {
    for (const Value& row : whole->items() != nullptr ? *whole->items() : List(1, *whole)) {
      take(json_row(request, 1, [&] { return row; }));
    }
  } else {
    read_json_lines(request, text, take);
  }
}

}  // namespace callsign::cli
