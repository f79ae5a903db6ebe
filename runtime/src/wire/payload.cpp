#include "wire/payload.hpp"

#include "text/digest.hpp"

#include <algorithm>
#include <array>

namespace callsign::wire {

Payload::Payload(os::Buffer first, std::vector<os::Buffer> rest) : first_(std::move(first)) {
  auto extra = std::make_shared<Extra>();
  for (const os::Buffer& piece : rest) {
    extra->rest_size += piece.size;
  }
  extra->rest = std::move(rest);
  extra_ = std::move(extra);
}

Payload Payload::of_segment(os::Descriptor segment, std::size_t size) {
  const os::Buffer whole = os::map_file(segment.get());
  return of_mapped(whole.slice(0, std::min(size, whole.size)), std::move(segment));
}

Payload Payload::of_mapped(os::Buffer bytes, os::Descriptor segment,
                           std::shared_ptr<Growth> growth) {
  Payload payload(std::move(bytes));
  payload.extra_ = std::make_shared<Extra>(Extra{
      {}, 0, std::make_shared<os::Descriptor>(std::move(segment)), nullptr, std::move(growth)});
  return payload;
}

Payload Payload::of_reusable(os::Buffer bytes, std::shared_ptr<const os::Descriptor> segment,
                             std::atomic<bool>& is_single_use) {
  Payload payload(std::move(bytes));
  payload.extra_ = std::make_shared<Extra>(Extra{{}, 0, std::move(segment), &is_single_use});
  return payload;
}

void Payload::mark_not_reusable() const {
  if (is_reusable()) {
    *extra_->is_single_use = true;
  }
}

Payload Payload::copy() const {
  std::shared_ptr<std::byte> memory = is_large() ? os::map_anonymous(size()) : os::allocate(size());
  copy_to(memory.get());
  return Payload({std::move(memory), size()});
}

void Payload::copy_to(std::byte* destination) const {
  for (std::size_t position = 0; position < piece_count(); ++position) {
    destination = std::copy_n(piece(position).data.get(), piece(position).size, destination);
  }
}

os::Buffer Payload::contiguous() const { return piece_count() == 1 ? first_ : copy().first_; }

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

std::uint64_t checksum_of_blocks(std::span<const std::byte> bytes, std::size_t offset) {
  std::uint64_t sum = 0;
  for (std::size_t at = 0; at < bytes.size(); at += checksum_block_bytes) {
    const std::array<std::uint64_t, 2> block{
        offset + at,
        checksum(bytes.subspan(at, std::min(checksum_block_bytes, bytes.size() - at)))};
    sum += checksum(std::as_bytes(std::span(block)));
  }
  return sum;
}

}  // namespace callsign::wire
