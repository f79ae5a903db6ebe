#include "terminal/arguments.hpp"

#include "files/reference.hpp"
#include "files/tree.hpp"
#include "signature/from_text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

namespace callsign::cli {
namespace {

struct Word {
  std::string name;  ///< Empty for an argument by position.
  std::string text;
  /// Null if no parameter matches. The call's own check then gives a better error than we could.
  const Parameter* parameter;
  std::optional<Value> value{};
};

std::vector<Word> split(const Signature& signature, const std::vector<std::string>& words) {
  std::vector<Word> result;
  for (const std::string& word : words) {
    const auto end = std::find_if_not(word.begin(), word.end(), [](unsigned char letter) {
      return std::isalnum(letter) != 0 || letter == '_';
    });
    if (end != word.begin() && end != word.end() && *end == '=' &&
        std::isdigit(static_cast<unsigned char>(word[0])) == 0) {
      const std::string name(word.begin(), end);
      result.push_back({name, word.substr(name.size() + 1), signature.parameter_for(name)});
    } else if (result.empty() || result.back().name.empty()) {
      result.push_back({"", word, signature.parameter_for(result.size())});
    } else {
      throw BadOption(fmt::format(
          "'{}' follows an argument by name; put it first, or write name={}", word, word));
    }
  }
  return result;
}

/// Catches two common mistakes with file arguments: a missing @, and a missing key.
void check_file_use(const Word& word) {
  std::error_code ignored;
  if (word.parameter != nullptr && without_optional(word.parameter->type).tag == "table" &&
      word.value->kind() == Value::Kind::str) {
    throw BadOption(fmt::format("{} needs a table; to read it from a file, write @{}",
                                word.parameter->name, word.text));
  }
  if (word.parameter == nullptr ||
      without_optional(word.parameter->type).kind != Type::Kind::tensor) {
    return;
  }
  if (const Dict* entries = word.value->get_if<Dict>();
      entries != nullptr && !entries->empty() && word.text.starts_with('@')) {
    throw BadOption(fmt::format("{} needs one tensor, so pick an entry of the file, as in {}:{}",
                                word.parameter->name, word.text,
                                files::child_path("", entries->begin()->first)));
  }
  if (word.value->kind() == Value::Kind::str &&
      std::filesystem::is_regular_file(word.text, ignored)) {
    throw BadOption(fmt::format("{} needs a tensor; to read it from that file, write @{}",
                                word.parameter->name, word.text));
  }
}

}  // namespace

Arguments read_arguments(const Signature& signature, const std::vector<std::string>& words) {
  std::vector<Word> given = split(signature, words);
  Bindings bindings;
  // Read files first, so that arrays written as text can take their dtypes from the files' tensors.
  for (const bool from_file : {true, false}) {
    for (Word& word : given) {
      if (word.text.starts_with('@') != from_file) {
        continue;
      }
      if (from_file) {
        word.value = files::load_reference(word.text.substr(1), {}, column_types(word.parameter));
      } else {
        word.value = word.parameter != nullptr
                         ? value_from_text(signature, *word.parameter, word.text, bindings)
                         : word.text;
      }
      if (from_file && word.parameter != nullptr) {
        bind_dtype_of(*word.parameter, *word.value, bindings);
      }
      check_file_use(word);
    }
  }
  Arguments arguments;
  for (Word& word : given) {
    if (word.name.empty()) {
      arguments.positional.push_back(std::move(*word.value));
    } else {
      arguments.keywords.push_back({word.name, std::move(*word.value)});
    }
  }
  return arguments;
}

}  // namespace callsign::cli
