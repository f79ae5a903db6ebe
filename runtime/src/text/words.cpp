#include "text/words.hpp"

#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <optional>
#include <utility>

namespace callsign {

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Words split_words(std::string_view text) {
  Words words;
  std::optional<std::string> word;
  char quote = 0;
  for (const char letter : std::string(text) + ' ') {
    if (quote == 0 && std::isspace(static_cast<unsigned char>(letter)) != 0) {
      if (word) {
        words.push_back(*std::exchange(word, std::nullopt));
      }
      continue;
    }
    std::string& letters = word ? *word : word.emplace();
    if (quote == 0 ? letter == '"' || letter == '\'' : letter == quote) {
      quote = quote == 0 ? letter : '\0';
    } else {
      letters += letter;
    }
  }
  if (quote != 0) {
    throw BadOption(fmt::format("a quote is left open in: {}", text));
  }
  return words;
}

std::string as_identifier(std::string_view name) {
  std::string identifier(name);
  std::ranges::replace_if(
      identifier, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
  return name.empty() || std::isdigit(static_cast<unsigned char>(name[0])) != 0 ? "_" + identifier
                                                                                : identifier;
}

bool is_tag(std::string_view text) {
  return !text.empty() && text.size() <= 256 && std::ranges::all_of(text, [](unsigned char letter) {
    return letter < 0x80 && (std::isalnum(letter) != 0 || letter == '_' || letter == '.');
  });
}

std::string doubling(char letter, std::string_view text) {
  std::string escaped;
  for (const char each : text) {
    escaped.append(each == letter ? 2 : 1, each);
  }
  return escaped;
}

std::string shell_quoted(const std::string& word) {
  const auto plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("-_./=:,+@").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, plain)) {
    return word;
  }
  std::string quoted = "'";
  for (const char letter : word) {
    quoted += letter == '\'' ? R"('"'"')" : std::string(1, letter);
  }
  return quoted + "'";
}

std::string shell_line(const Words& words) {
  Words quoted(words.size());
  std::transform(words.begin(), words.end(), quoted.begin(), shell_quoted);
  return join(quoted, " ");
}

}  // namespace callsign
