// Numbers as spreadsheets write them: 1234.5, 1.234,5 and 1 234,5 are the same.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace callsign::driver {

/// The number in plain notation, if `text` is one when `mark` is the decimal mark.
std::optional<std::string> plain_number(std::string_view text, char mark);

/// Which decimal marks some numbers have shown beyond doubt.
class MarksSeen {
 public:
  void observe(std::string_view text);
  bool any() const { return point_ || comma_; }
  /// 0 unless exactly one has been seen.
  char sole() const { return point_ == comma_ ? '\0' : (point_ ? '.' : ','); }

 private:
  bool point_ = false;
  bool comma_ = false;
};

}  // namespace callsign::driver
