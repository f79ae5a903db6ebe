#include "result_segments.hpp"

#include <fcntl.h>
#include <sys/file.h>

namespace callsign::worker {
namespace {

constexpr std::chrono::seconds longest_loan{2};
/// Each costs a descriptor, and a system call for every result.
constexpr std::size_t most_loans = 16;

}  // namespace

wire::Payload ResultSegments::share(const wire::Payload& result, bool may_reuse,
                                    std::uint64_t* checksum) {
  const std::lock_guard lock(mutex_);
  take_back_free_segments();
  const std::optional<wire::Payload> copy =
      may_reuse ? pool_->copy(result, checksum) : std::nullopt;
  os::Descriptor opening(copy ? ::open(os::path_of(copy->segment()).c_str(), O_RDONLY | O_CLOEXEC)
                              : -1);
  if (!copy || !opening || ::flock(opening.get(), LOCK_SH | LOCK_NB) != 0) {
    wire::Payload sealed = result.in_segment();
    if (checksum != nullptr) {
      *checksum = wire::checksum_of_blocks(sealed.piece(0).bytes());
    }
    return sealed;
  }
  loans_.push_back({*copy, Clock::now()});
  return wire::Payload::of_mapped(copy->piece(0), std::move(opening));
}

void ResultSegments::take_back_free_segments() {
  loans_.remove_if([](const Loan& loan) {
    const int segment = loan.payload.segment();
    return ::flock(segment, LOCK_EX | LOCK_NB) == 0 && ::flock(segment, LOCK_UN) == 0;
  });
  if (loans_.size() >= most_loans) {
    loans_.front().payload.mark_not_reusable();
    loans_.pop_front();
  }
}

void ResultSegments::trim(Time now) {
  const std::lock_guard lock(mutex_);
  for (; !loans_.empty() && now - loans_.front().since > longest_loan; loans_.pop_front()) {
    loans_.front().payload.mark_not_reusable();
  }
  pool_->trim(now);
}

}  // namespace callsign::worker
