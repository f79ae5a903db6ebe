#include "text/encoding.hpp"

#include "os/file.hpp"
#include "text/utf8.hpp"

#include <callsign/error.hpp>

#include <fmt/core.h>
#include <iconv.h>

#include <algorithm>

namespace callsign {
namespace {

using namespace std::string_view_literals;

/// Null for UTF-8.
const char* guess_encoding(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe\0\0"sv) || bytes.starts_with("\0\0\xfe\xff"sv)) {
    return "UTF-32";
  }
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    return "UTF-16";
  }
  // With no mark, UTF-16 shows by the zero half of its ASCII characters.
  if (const std::size_t zero = bytes.substr(0, 64).find('\0'); zero != std::string_view::npos) {
    return zero % 2 == 0 ? "UTF-16BE" : "UTF-16LE";
  }
  // Damaged UTF-8 still has whole characters, which Windows-1252 would garble without a word.
  const auto is_high = [](char byte) { return static_cast<unsigned char>(byte) >= 0x80; };
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    if (is_high(bytes[at]) && (is_utf8(bytes.substr(at, 2)) || is_utf8(bytes.substr(at, 3)) ||
                               is_utf8(bytes.substr(at, 4)))) {
      return nullptr;
    }
  }
  return is_utf8(bytes) ? nullptr : "WINDOWS-1252";
}

/// Returns false at bytes that are no character.
bool convert(std::string& bytes, const char* encoding, std::string& text) {
  iconv_t converter = ::iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(converter) == -1) {
    return false;
  }
  text.resize(3 * bytes.size());
  char* in = bytes.data();
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  ::iconv(converter, &in, &in_left, &out, &out_left);
  ::iconv_close(converter);
  text.resize(text.size() - out_left);
  return in_left == 0;
}

}  // namespace

std::string read_text_file(const std::filesystem::path& path, std::size_t max_bytes) {
  std::string bytes = os::read_file(path, max_bytes);
  if (bytes.starts_with("PK\3\4") || bytes.starts_with("\xd0\xcf\x11\xe0") ||
      bytes.starts_with("\x1f\x8b")) {
    throw BadFile(path.string() +
                  " is a workbook or an archive, not text; export or unpack it first");
  }
  std::string text;
  const char* encoding = guess_encoding(bytes);
  if (encoding == nullptr) {
    text = std::move(bytes);
  }
  if (!(encoding == nullptr ? is_utf8(text) : convert(bytes, encoding, text)) ||
      text.find('\0') != std::string::npos) {
    const std::string mended = mend_utf8(text);
    const auto damage = std::min(std::mismatch(text.begin(), text.end(), mended.begin()).first,
                                 std::find(text.begin(), text.end(), '\0'));
    throw BadFile(fmt::format(
        "{}:{}: this is not text in {}; the file is damaged, or mixes encodings", path.string(),
        1 + std::count(text.begin(), damage, '\n'), encoding != nullptr ? encoding : "UTF-8"));
  }
  while (text.starts_with(byte_order_mark)) {
    text.erase(0, byte_order_mark.size());
  }
  // DOS programs end a file so.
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
