#include "wire/messages.hpp"

#include "text/digest.hpp"

#include <cstring>

namespace callsign::wire {

ObjectName name_by_content(const Payload& payload) {
  std::vector<std::string_view> pieces;
  for (std::size_t position = 0; position < payload.piece_count(); ++position) {
    pieces.push_back(os::as_text(payload.piece(position).bytes()));
  }
  const std::string hash = raw_digest(pieces);
  ObjectName name;
  std::memcpy(&name.high, hash.data(), sizeof name.high);
  std::memcpy(&name.low, hash.data() + sizeof name.high, sizeof name.low);
  return name;
}

}  // namespace callsign::wire
