#include "wire/landing.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

namespace callsign::wire {

Landing::Landing(const Site& site, std::uint64_t size, bool is_arguments) : size_(size) {
  if (size > site.max_payload_bytes) {
    return;
  }
  if (site.storage == Storage::private_memory) {
    try {
      memory_ = site.memory ? site.memory->allocate(size) : os::map_anonymous(size);
    } catch (const std::system_error&) {
      // It is skipped.
    }
    return;
  }
  blank_ = site.pool && is_arguments ? site.pool->take_blank(size) : std::nullopt;
  if (!blank_) {
    segment_ = os::make_segment("callsign-payload");
  }
}

Landing::~Landing() {
  if (growth_) {
    growth_->set(std::nullopt);
  }
}

std::span<std::byte> Landing::room() const {
  std::byte* start = blank_ && !blank_->is_new ? blank_->memory : memory_.get();
  return start != nullptr ? std::span(start + filled_, missing()) : std::span<std::byte>();
}

void Landing::write(std::span<const std::byte> bytes) {
  if (std::byte* place = room().data()) {
    if (place != bytes.data()) {
      std::ranges::copy(bytes, place);
    }
  } else if (blank_) {
    blank_->write(filled_, bytes);
  } else if (segment_) {
    os::write_all(segment_.get(), os::as_text(bytes));
  }
  filled_ += bytes.size();
  // The last bytes count only once the segment is sealed.
  if (growth_ && missing() > 0) {
    growth_->set(filled_);
  }
}

Payload Landing::unfinished() {
  if (!segment_) {
    return {};
  }
  os::checked(::ftruncate(segment_.get(), static_cast<off_t>(size_)), "size shared memory");
  os::Descriptor copy(
      os::checked(::fcntl(segment_.get(), F_DUPFD_CLOEXEC, 0), "copy a descriptor"));
  growth_ = std::make_shared<Growth>();
  return Payload::of_mapped(os::map_file(segment_.get()), std::move(copy), growth_);
}

Payload Landing::finish() {
  if (blank_) {
    return blank_->payload;
  }
  if (!segment_) {
    return memory_ ? Payload({std::move(memory_), size_}) : Payload();
  }
  os::seal(segment_.get());
  if (growth_) {
    std::exchange(growth_, nullptr)->set(size_);
  }
  return Payload::of_segment(std::move(segment_));
}

}  // namespace callsign::wire
