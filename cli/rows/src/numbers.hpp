// Numbers as spreadsheets write them: 1234.5, 1.234,5 and 1 234,5 are the same.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace callsign::cli {

/// Parses `text` with `mark` as the decimal mark. Returns plain notation, or nothing if it fails.
std::optional<std::string> plain_number(std::string_view text, char mark);

/// Records which decimal marks have appeared unambiguously in the numbers observed.
class MarksSeen {
 public:
  void observe(std::string_view text);
  bool any() const { return point_ || comma_; }
  /// The only mark seen, or 0 if there were none or both.
  char sole() const { return point_ == comma_ ? '\0' : (point_ ? '.' : ','); }

 private:
  bool point_ = false;
  bool comma_ = false;
};

}  // namespace callsign::cli
