#include <callsign/map.hpp>

#include "client/driver.hpp"

namespace callsign::detail {

MapCalls::MapCalls(const Cluster& cluster, const PinnedFunction& function, bool is_at_hand,
                   std::function<void(const Value&)> take)
    : rows_(
          std::make_unique<driver::RowMap>(driver::Driver::map(cluster, function, {}, is_at_hand))),
      take_(std::move(take)),
      is_at_hand_(is_at_hand) {}

MapCalls::~MapCalls() { rows_->cancel(); }

void MapCalls::submit_row() { rows_->add(row_); }

void MapCalls::collect_some() {
  // Looking takes a lock, which costs a good part of what a small row does.
  constexpr std::size_t rows_between_looks = 64;
  if (!is_at_hand_ || added_ % rows_between_looks == 0) {
    collect(max_unread_rows);
  }
}

void MapCalls::collect(std::size_t leave) {
  while (true) {
    for (; rows_->ready() > 0; rows_->pop()) {
      naming_row(rows_->taken(), [this] {
        const std::shared_ptr<driver::FutureState>& future = rows_->next_future();
        future ? take_(future->value()) : take_(rows_->next_result());
      });
    }
    if (rows_->unread().rows <= leave) {
      return;
    }
    // Before the end, the awaited row is far older than the batch that is being filled.
    if (leave == 0) {
      rows_->flush();
    }
    if (const std::shared_ptr<driver::FutureState> awaited = rows_->awaited()) {
      awaited->wait(std::nullopt);
    }
  }
}

}  // namespace callsign::detail
