#include "unread_results.hpp"

#include "os/file.hpp"

namespace callsign::driver {

void UnreadResults::add(const std::shared_ptr<detail::AnyFuture::State>& future) {
  const std::lock_guard lock(mutex_);
  const wire::Payload result = future->unread_result();
  if (!result.is_large()) {
    return;
  }
  std::size_t unread_bytes = 0;
  std::erase_if(in_memory_, [&](const std::weak_ptr<detail::AnyFuture::State>& entry) {
    const auto other = entry.lock();
    const std::size_t bytes = other ? other->unread_result().size() : 0;
    unread_bytes += bytes;
    return bytes == 0;
  });
  if (in_memory_.empty() || unread_bytes + result.size() <= bounds::max_unread_result_bytes) {
    in_memory_.push_back(future);
    return;
  }
  try {
    const os::Descriptor file = os::make_unnamed_file(os::scratch_directory());
    os::write_all(file.get(), os::as_text(result.piece(0).bytes()));
    future->replace_unread_result(wire::Payload(os::map_copy_on_write(file.get())));
  } catch (const std::system_error&) {
    return;  // Exceeding the limit is better than losing the result.
  }
}

}  // namespace callsign::driver
