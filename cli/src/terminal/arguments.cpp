#include "terminal/arguments.hpp"

#include "files/reference.hpp"
#include "signature/from_text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

namespace callsign::cli {
namespace {

/// The length of the name in "name=...", or 0.
std::size_t keyword_length(const std::string& word) {
  const auto end = std::find_if_not(word.begin(), word.end(), [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_';
  });
  const bool named =
      end != word.end() && *end == '=' && std::isdigit(static_cast<unsigned char>(word[0])) == 0;
  return named ? static_cast<std::size_t>(end - word.begin()) : 0;
}

Value read_value(const Signature& signature, const Parameter* parameter, const std::string& text) {
  if (text.starts_with('@')) {
    return files::load_reference(text.substr(1), {});
  }
  // With no such parameter, the call is refused later, with a better message than could be given
  // here.
  return parameter != nullptr ? value_from_text(signature, *parameter, text) : text;
}

}  // namespace

Arguments read_arguments(const Signature& signature, const std::vector<std::string>& words) {
  Arguments arguments;
  for (const std::string& word : words) {
    if (const std::size_t length = keyword_length(word); length > 0) {
      const std::string name = word.substr(0, length);
      arguments.keywords.push_back(
          {name, read_value(signature, signature.find_parameter(name), word.substr(length + 1))});
    } else if (arguments.keywords.empty()) {
      const std::size_t position = arguments.positional.size();
      arguments.positional.push_back(read_value(
          signature,
          position < signature.parameters.size() ? &signature.parameters[position] : nullptr,
          word));
    } else {
      throw BadOption(fmt::format(
          "'{}' follows an argument by name; put it first, or write name={}", word, word));
    }
  }
  return arguments;
}

}  // namespace callsign::cli
