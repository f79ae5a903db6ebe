#include "text/comments.hpp"

#include "text/encoding.hpp"
#include "text/wording.hpp"

#include <algorithm>
#include <cctype>

namespace callsign {
namespace {

bool is_quote(char letter) { return letter == '"' || letter == '\''; }

void drop_trailing_space(std::string& text) { text.erase(text.find_last_not_of(" \t\f\n") + 1); }

/// Finds the end of the string that `quote` opens at `start`. A newline ends it too, unless triple.
std::size_t end_of_string(std::string_view text, std::size_t start, std::string_view quote) {
  for (std::size_t at = start + quote.size(); at < text.size(); at += text[at] == '\\' ? 2 : 1) {
    if (text.substr(at).starts_with(quote)) {
      return at + quote.size();
    }
    if (text[at] == '\n' && quote.size() == 1) {
      return at;
    }
  }
  return text.size();
}

std::size_t end_of_python_string(std::string_view text, std::size_t start) {
  const std::string triple(3, text[start]);
  return end_of_string(text, start, text.substr(start, text.substr(start, 3) == triple ? 3 : 1));
}

/// `start` is at a quote, which may instead be a digit separator, as in 1'000.
std::size_t end_of_cpp_literal(std::string_view text, std::size_t start) {
  std::size_t word = start;
  while (word > 0 && (std::isalnum(static_cast<unsigned char>(text[word - 1])) != 0 ||
                      text[word - 1] == '\'')) {
    --word;
  }
  if (text[start] == '\'' && std::isdigit(static_cast<unsigned char>(text[word])) != 0) {
    return start + 1;
  }
  if (text[start] == '\'' || word == start || text[start - 1] != 'R') {
    return end_of_string(text, start, text.substr(start, 1));
  }
  const std::string closer =
      ")" + std::string(text.substr(start + 1, text.find('(', start) - start - 1)) + '"';
  const std::size_t end = text.find(closer, start);
  return end != std::string_view::npos ? end + closer.size() : text.size();
}

/// Splits source into statements, each with its indentation and its continuation lines.
std::vector<std::string> python_statements(std::string_view text) {
  std::vector<std::string> statements(1);
  int depth = 0;
  for (std::size_t at = 0, end = 0; at < text.size(); at = end) {
    const char letter = text[at];
    std::string& statement = statements.back();
    end = is_quote(letter) ? end_of_python_string(text, at) : at + (letter == '\\' ? 2 : 1);
    // A # right after a quote may be inside an f-string, as in f"{counts["#"]}".
    if (letter == '#' && (at == 0 || !is_quote(text[at - 1]))) {
      end = text.find('\n', at);
    } else if (letter != '\n') {
      statement += text.substr(at, end - at);
      depth += static_cast<int>(letter == '(' || letter == '[' || letter == '{') -
               static_cast<int>(letter == ')' || letter == ']' || letter == '}');
    } else {
      drop_trailing_space(statement);
      if (depth > 0) {
        statement += '\n';
      } else if (!statement.empty()) {
        statements.emplace_back();
      }
    }
  }
  // The last statement is empty unless a bracket or a string was left open.
  if (statements.back().empty()) {
    statements.pop_back();
  }
  return statements;
}

bool is_docstring(std::string_view statement) {
  statement = trim(statement);
  statement.remove_prefix(statement.starts_with('r') ? 1 : 0);
  return !statement.empty() && is_quote(statement[0]) &&
         end_of_python_string(statement, 0) == statement.size();
}

bool opens_main_block(std::string statement) {
  std::erase_if(statement, [](char letter) { return letter == ' ' || is_quote(letter); });
  return statement.starts_with("if__name__==__main__:") ||
         statement.starts_with("if__main__==__name__:");
}

}  // namespace

std::string cpp_without_comments(std::string_view source) {
  const std::string whole = with_line_feeds(source) + '\n';
  const std::string_view text = whole;
  std::string code;
  for (std::size_t at = 0, end = 0; at < text.size(); at = end) {
    const char letter = text[at];
    const std::string_view next = text.substr(at, 2);
    end = is_quote(letter) ? end_of_cpp_literal(text, at) : at + 1;
    if (next == "//") {
      end = text.find('\n', at);
    } else if (letter == '\n') {
      drop_trailing_space(code);
      code += code.empty() ? "" : "\n";
    } else if (next == "/*" || letter == ' ' || letter == '\t') {
      end = next == "/*" ? std::min(text.find("*/", at + 2), text.size()) + 2 : end;
      code += code.empty() || code.ends_with(' ') || code.ends_with('\n') ? "" : " ";
    } else {
      code += text.substr(at, end - at);
    }
  }
  return code;
}

std::string python_without_comments(std::string_view source, RunAs use) {
  const std::string text = with_line_feeds(source) + "\n\n";
  const bool reads_docstrings =
      text.find("__doc__") != std::string::npos || text.find("getdoc") != std::string::npos;
  std::string code;
  bool is_skipping = false;
  for (const std::string& statement : python_statements(text)) {
    if (statement[0] != ' ' && statement[0] != '\t') {
      is_skipping = use == RunAs::module && opens_main_block(statement);
    }
    if (!is_skipping && (reads_docstrings || !is_docstring(statement))) {
      code += statement + '\n';
    }
  }
  return code;
}

std::string script_without_comments(std::string_view source) {
  if (source.find("<<") != std::string_view::npos) {
    return std::string(source);
  }
  std::string code;
  for_each_line(source, [&](std::string_view line) {
    if (line.starts_with("#!") || (!trim(line).empty() && !trim(line).starts_with('#'))) {
      code += line;
    }
  });
  return code;
}

}  // namespace callsign
