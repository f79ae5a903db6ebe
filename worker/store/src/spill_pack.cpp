#include "store/spill_pack.hpp"

#include "os/file.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

namespace callsign::worker {

wire::Payload SpillPack::add(std::span<const std::byte> bytes) {
  constexpr std::size_t usual_capacity = 256 * mebibyte;
  const auto page = static_cast<std::size_t>(::getpagesize());
  const std::size_t room = (bytes.size() + page - 1) / page * page;
  if (room > capacity_ - used_) {
    os::Descriptor file = os::make_unnamed_file(directory_);
    mapping_ = os::map_writable(file.get(), std::max(room, usual_capacity));
    file_ = std::move(file);
    capacity_ = std::max(room, usual_capacity);
    used_ = 0;
  }
  // Where the file system can't punch holes, the space is freed with the whole file.
  std::shared_ptr<std::byte> place(
      mapping_.get() + used_,
      [file = mapping_, room](std::byte* start) { ::madvise(start, room, MADV_REMOVE); });
  // Use write(), since writing to the mapping would raise SIGBUS on a full disk.
  if (::lseek(file_.get(), static_cast<off_t>(used_), SEEK_SET) < 0) {
    os::throw_errno("seek in a spill file");
  }
  os::write_all(file_.get(), os::as_text(bytes));
  used_ += room;
  return wire::Payload({std::move(place), bytes.size()});
}

}  // namespace callsign::worker
