#include "row_batch.hpp"

namespace callsign::driver {

bool RowBatch::add(std::span<const std::byte> arguments) {
  const std::lock_guard lock(mutex_);
  if (is_sealed_ || arguments_.size() + arguments.size() > bounds::max_run_bytes) {
    return false;
  }
  arguments_.insert(arguments_.end(), arguments.begin(), arguments.end());
  ++rows_;
  return true;
}

void RowBatch::seal(TaskRequest& request) {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(is_sealed_, true)) {
    request.arguments = wire::Payload(os::Buffer::copy_of(std::exchange(arguments_, {})));
    request.rows.count = rows_;
  }
}

std::shared_ptr<FutureState> RowBatch::publish(std::uint32_t first, Piece piece) {
  const std::lock_guard lock(mutex_);
  ended_rows_ += piece.rows;
  pieces_.emplace(first, std::move(piece));
  return std::move(news_);
}

RowBatch::Piece RowBatch::take(std::uint32_t first) {
  const std::lock_guard lock(mutex_);
  auto found = pieces_.extract(first);
  return found ? std::move(found.mapped()) : Piece();
}

bool RowBatch::has_ended() {
  const std::lock_guard lock(mutex_);
  return ended_rows_ >= rows_;
}

std::shared_ptr<FutureState> RowBatch::news(
    std::optional<std::uint32_t> first, const std::shared_ptr<detail::FutureServices>& services) {
  const std::lock_guard lock(mutex_);
  if (ended_rows_ >= rows_ || (first && pieces_.contains(*first))) {
    return nullptr;
  }
  return news_ ? news_ : news_ = std::make_shared<FutureState>(services, wire::TaskId{});
}

}  // namespace callsign::driver
