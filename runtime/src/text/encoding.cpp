#include "text/encoding.hpp"

#include "os/file.hpp"

#include <callsign/error.hpp>

#include <fmt/core.h>
#include <iconv.h>

#include <algorithm>

namespace callsign {
namespace {

/// Returns false at an invalid byte sequence; `text` then holds what came before it.
bool convert_to_utf8(std::string& bytes, const std::string& encoding, std::string& text) {
  iconv_t converter = ::iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(converter) == -1) {
    throw BadOption(fmt::format("there is no encoding '{}'; `iconv --list` names them", encoding));
  }
  text.resize(3 * bytes.size());
  char* in = bytes.data();
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  ::iconv(converter, &in, &in_left, &out, &out_left);
  // Some encodings hold back the last letter, in case an accent follows.
  ::iconv(converter, nullptr, nullptr, &out, &out_left);
  ::iconv_close(converter);
  text.resize(text.size() - out_left);
  return in_left == 0;
}

}  // namespace

std::string read_text_file(const std::filesystem::path& path, std::size_t max_bytes,
                           const std::optional<std::string>& encoding) {
  std::string bytes = os::read_file(path, max_bytes);
  if (bytes.starts_with("PK\3\4") || bytes.starts_with("\xd0\xcf\x11\xe0") ||
      bytes.starts_with("\x1f\x8b")) {
    throw BadFile(path.string() +
                  " is a workbook or an archive, not text; export or unpack it first");
  }
  const std::string name = encoding && !encoding->empty() ? *encoding : "UTF-8";
  std::string text;
  // A zero byte means that this is not text, or is UTF-16 read as UTF-8.
  if (!convert_to_utf8(bytes, name, text) || text.find('\0') != std::string::npos) {
    const std::string before = with_line_feeds(std::string_view(text).substr(0, text.find('\0')));
    throw BadFile(fmt::format(
        "{}:{}: this is not text in {}; save the file as UTF-8{}", path.string(),
        1 + std::ranges::count(before, '\n'), name,
        encoding ? ", or name its encoding, as in --encoding CP1252 or --encoding UTF-16" : ""));
  }
  while (text.starts_with(byte_order_mark)) {
    text.erase(0, byte_order_mark.size());
  }
  // DOS programs end a file with Ctrl-Z.
  text.resize(text.size() - (text.ends_with('\x1a') ? 1 : 0));
  return text;
}

std::string with_line_feeds(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '\r' || !text.substr(at + 1).starts_with('\n')) {
      result += text[at] == '\r' ? '\n' : text[at];
    }
  }
  return result;
}

}  // namespace callsign
