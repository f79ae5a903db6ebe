#include "wire/payload.hpp"

#include <algorithm>

namespace callsign::wire {

Payload::Payload(os::Buffer first, std::vector<os::Buffer> rest) : first_(std::move(first)) {
  auto extra = std::make_shared<Extra>();
  for (const os::Buffer& piece : rest) {
    extra->rest_size += piece.size;
  }
  extra->rest = std::move(rest);
  extra_ = std::move(extra);
}

Payload Payload::of_segment(os::Descriptor segment) {
  Payload payload(os::map_file(segment.get()));
  auto extra = std::make_shared<Extra>();
  extra->segment = std::move(segment);
  payload.extra_ = std::move(extra);
  return payload;
}

void Payload::copy_to(std::byte* destination) const {
  for (std::size_t position = 0; position < piece_count(); ++position) {
    destination = std::copy_n(piece(position).data.get(), piece(position).size, destination);
  }
}

os::Buffer Payload::contiguous() const {
  if (piece_count() == 1) {
    return first_;
  }
  std::shared_ptr<std::byte> memory = os::allocate(size());
  copy_to(memory.get());
  return {std::move(memory), size()};
}

Payload Payload::in_segment() const {
  if (segment() >= 0) {
    return *this;
  }
  os::Descriptor segment = os::make_segment("callsign-payload");
  for (std::size_t position = 0; position < piece_count(); ++position) {
    os::write_all(segment.get(), os::as_text(piece(position).bytes()));
  }
  os::seal(segment.get());
  return of_segment(std::move(segment));
}

}  // namespace callsign::wire
