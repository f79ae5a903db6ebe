#include "text/utf8.hpp"

#include <utf8.h>

namespace callsign {

bool is_utf8(std::string_view text) { return utf8::is_valid(text.begin(), text.end()); }

std::string mend_utf8(std::string_view text) {
  std::string mended;
  utf8::replace_invalid(text.begin(), text.end(), std::back_inserter(mended));
  return mended;
}

}  // namespace callsign
