#include "programs/program.hpp"

#include "os/file.hpp"
#include "os/host.hpp"
#include "os/process.hpp"
#include "text/digest.hpp"
#include "text/json.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>

namespace callsign::worker {
namespace {

namespace fs = std::filesystem;

/// Maps each of Weights & Biases' argument macros to the prefix that it puts before a key.
const std::map<std::string, std::string> argument_macros{{"${args}", "--"},
                                                         {"${args_no_boolean_flags}", "--"},
                                                         {"${args_no_equals}", "--"},
                                                         {"${args_no_hyphens}", ""},
                                                         {"${args_append_hydra}", "+"},
                                                         {"${args_override_hydra}", "++"},
                                                         {"${args_json}", ""},
                                                         {"${args_json_file}", ""}};

/// Replaces each ${NAME} in a word.
std::string expand(const std::string& word,
                   const std::function<std::string(const std::string&)>& value_of) {
  std::string expanded;
  std::size_t at = 0;
  for (std::size_t start = 0; (start = word.find("${", at)) != std::string::npos;) {
    const std::size_t end = word.find('}', start);
    if (end == std::string::npos) {
      break;
    }
    expanded += word.substr(at, start - at) + value_of(word.substr(start + 2, end - start - 2));
    at = end + 1;
  }
  return expanded + word.substr(at);
}

std::string text_of(const Value& value) {
  if (value.is_none()) {
    return "None";
  }
  if (const auto* truth = value.get_if<bool>()) {
    return *truth ? "True" : "False";
  }
  if (const auto* real = value.get_if<double>(); real != nullptr && !__builtin_isfinite(*real)) {
    return fmt::format("{}", *real);
  }
  const auto* text = value.get_if<std::string>();
  return text != nullptr ? *text : to_json(value);
}

void add_words(const std::string& macro, const std::string& key, const Value& value, Words& words) {
  const std::string& prefix = argument_macros.at(macro);
  const auto* nested = value.get_if<Dict>();
  // The macros without hyphens are for Hydra, which would read None as a str.
  const std::string text = value.is_none() && prefix != "--" ? "null" : text_of(value);
  if (text.find('\0') != std::string::npos) {
    throw SignatureMismatch(fmt::format("argument {} holds a NUL, which no command line can", key));
  }
  if (nested != nullptr && prefix != "--") {
    for (const auto& [inner, item] : *nested) {
      add_words(macro, key + "." + text_of(detail::key_value(inner)), item, words);
    }
  } else if (macro == "${args_no_equals}") {
    if (text.starts_with('-') && value.kind() == Value::Kind::str) {
      throw SignatureMismatch(fmt::format("argument {} would be read as a flag", key));
    }
    words.insert(words.end(), {prefix + key, text});
  } else if (macro != "${args_no_boolean_flags}" || value.kind() != Value::Kind::boolean) {
    words.push_back(prefix + key + "=" + text);
  } else if (value == Value(true)) {
    words.push_back(prefix + key);
  }
}

}  // namespace

bool is_script(const std::string& word) {
  const Words endings{".py", ".sh", ".bash", ".R", ".r", ".jl", ".js", ".lua", ".pl", ".rb"};
  return !word.starts_with('-') && word.find_first_of("=$\n") == std::string::npos &&
         std::count(endings.begin(), endings.end(), fs::path(word).extension()) > 0;
}

Program::Program(const std::string& text, ExecutorSetup::Programs settings)
    : settings_(std::move(settings)), directory_(settings_.directory) {
  try {
    words_ = split_words(std::string_view(text).substr(read_signature(text)));
    if (words_.empty() || argument_macros.contains(words_[0])) {
      throw BadOption("it has no command");
    }
    if (std::ranges::none_of(
            words_, [](const std::string& word) { return argument_macros.contains(word); })) {
      words_.emplace_back("${args}");
    }
    for (const std::string& word : words_) {
      if (word.find("${args") != std::string::npos && !argument_macros.contains(word)) {
        throw BadOption(
            fmt::format("a macro for the arguments must be spelt right, and be a word of its own, "
                        "unlike in '{}'",
                        word));
      }
    }
    require_executable();
  } catch (const Error& error) {
    throw BadFile(fmt::format("cannot serve the program {}: {}", abridge(text, 400), error.what()));
  }
}

std::size_t Program::read_signature(const std::string& text) {
  std::string head;
  int depth = 0;
  char quote = 0;
  bool expects_key = false;
  std::size_t at = 0;
  for (; at < text.size() && (quote != 0 || depth > 0 || text[at] != '='); ++at) {
    const char letter = text[at];
    if (expects_key && std::string_view(" \t\n)").find(letter) == std::string_view::npos) {
      const std::size_t end = std::min(text.find_first_of(":=,) \t\n", at + 1), text.size());
      head += as_identifier(keys_.emplace_back(text.substr(at, end - at)));
      at = end - 1;
      expects_key = false;
      continue;
    }
    head += letter;
    if (quote != 0) {
      quote = letter == quote ? '\0' : quote;
      head += letter == '\\' ? text.substr(++at, 1) : "";
    } else if (letter == '"' || letter == '\'') {
      quote = letter;
    } else if (std::string_view("([{,)]}").find(letter) != std::string_view::npos) {
      depth += letter == ',' ? 0 : (letter == '(' || letter == '[' || letter == '{' ? 1 : -1);
      expects_key = depth == 1 && (letter == '(' || letter == ',');
    }
  }
  if (at >= text.size() || !trim(head).ends_with(')')) {
    throw BadOption("write it as 'train(rate: float, epochs: int)=python train.py'");
  }
  signature_ = parse_signature(head + " -> dict");
  return at + 1;
}

void Program::require_executable() const {
  if (std::error_code ignored; !fs::is_directory(directory_, ignored)) {
    throw BadOption(fmt::format("there is no directory {}", directory_.string()));
  }
  const std::string& name = words_[0] == "${interpreter}" ? settings_.python : words_[0];
  if (name.find("${") != std::string::npos || !os::find_program(name, directory_).empty()) {
    return;
  }
  throw BadOption(name.find('/') != std::string::npos
                      ? fmt::format("{} is missing or can't be executed",
                                    (directory_ / name).lexically_normal().string())
                      : fmt::format("{} is not on the PATH", name));
}

std::vector<fs::path> Program::scripts() const {
  std::vector<fs::path> scripts;
  for (const std::string& word : words_) {
    // An executable with an absolute path, or on the PATH, counts as installed software.
    const bool is_own_executable = &word == words_.data() && word.find('/') != std::string::npos &&
                                   !word.starts_with('/') && word.find('$') == std::string::npos;
    std::error_code ignored;
    const bool is_named_first = &word == words_.data() + 1;
    if (is_own_executable ||
        (is_script(word) && (is_named_first || fs::is_regular_file(directory_ / word, ignored)))) {
      scripts.push_back((directory_ / word).lexically_normal());
    }
  }
  return scripts;
}

bool Program::runs_python_directly() const {
  const auto flags_end =
      std::find_if(words_.begin() + 1, words_.end(),
                   [](const std::string& word) { return !word.starts_with('-'); });
  return (words_[0] == "${interpreter}" ||
          fs::path(words_[0]).filename().string().starts_with("python")) &&
         std::none_of(words_.begin() + 1, flags_end, [](const std::string& flag) {
           return flag.find_first_of("EIS") != std::string::npos;
         });
}

std::string Program::build(const std::string& files_digest) const {
  return digest(
      {shell_line(keys_), shell_line(words_), shell_line(settings_.metric_patterns), files_digest});
}

Dict Program::by_key(const List& arguments) const {
  Dict given;
  for (std::size_t at = 0; at < arguments.size(); ++at) {
    if (!arguments[at].is_none() || signature_.parameters[at].default_value != Value()) {
      given.set(keys_.at(at), arguments[at]);
    }
  }
  return given;
}

Words Program::command(const List& arguments, const fs::path& checkpoint_directory,
                       const fs::path& arguments_file) const {
  const Dict given = by_key(arguments);
  os::replace_file(arguments_file, to_json(given));
  Words words;
  for (const std::string& word : words_) {
    if (word == "${args_json}") {
      words.push_back(to_json(given));
    } else if (word == "${args_json_file}") {
      words.emplace_back(arguments_file);
    } else if (argument_macros.contains(word)) {
      for (const auto& [key, value] : given) {
        add_words(word, std::get<std::string>(key), value, words);
      }
    } else {
      words.push_back(expand(word, [&](const std::string& name) {
        if (name.starts_with("envvar:")) {
          return os::environment(name.substr(name.find(':') + 1).c_str()).value_or("");
        }
        if (name == "interpreter") {
          return settings_.python;
        }
        // Leave any other ${NAME} for a shell that the command may start.
        return name == "checkpoint_dir" ? checkpoint_directory.string() : "${" + name + "}";
      }));
    }
  }
  return words;
}

}  // namespace callsign::worker
