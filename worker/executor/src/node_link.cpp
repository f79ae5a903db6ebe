#include "node_link.hpp"

#include "wire/rows.hpp"

#include <fcntl.h>
#include <stdio_ext.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <new>
#include <thread>

namespace callsign::worker {

void NodeLink::Claim::move_to_next_row() {
  const std::size_t size = wire::bytes_of_rows(later_rows, 1);
  arguments = wire::Payload(os::Buffer::unowned(later_rows.first(size)));
  later_rows = later_rows.subspan(size);
}

NodeLink::NodeLink()
    : memory_(os::map_writable(area_descriptor, sizeof(SharedArea))),
      area_(reinterpret_cast<SharedArea*>(memory_.get())),
      orders_(area_->orders),
      reports_(area_->reports),
      output_(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)) {
  // A child that a task forks must not be able to answer for the task.
  ::madvise(area_, sizeof(SharedArea), MADV_DONTFORK);
}

void NodeLink::map_for_reading() const {
  std::ignore =
      ::mmap(area_, sizeof(SharedArea), PROT_READ, MAP_SHARED | MAP_FIXED, area_descriptor, 0);
}

std::optional<NodeLink::Claim> NodeLink::claim() {
  while (true) {
    const std::span<std::byte> record = orders_.peek();
    if (record.empty()) {
      if (unannounced_answers_ > 0) {
        wake_node();
      }
      if (area_->exiting) {
        return std::nullopt;
      }
      if (orders_.ask_to_be_woken()) {
        wait();
      }
      continue;
    }
    auto& order = *reinterpret_cast<Order*>(record.data());
    auto expected = Order::State::queued;
    const bool claimed = order.state.compare_exchange_strong(expected, Order::State::started);
    // Even a revoked order's segments must be taken off the socket.
    std::vector<wire::Payload> segments = map_segments(order, claimed);
    if (claimed) {
      const std::byte* next = record.data() + sizeof(Order);
      auto segment = segments.begin();
      const auto take = [&](std::uint64_t size) {
        const std::byte* start = std::exchange(next, next + bytes_in_ring(size));
        return wire::Payload(size > bounds::max_inline_bytes ? (segment++)->piece(0).slice(0, size)
                                                             : os::Buffer::unowned({start, size}));
      };
      Claim claim{order,
                  take(order.argument_bytes),
                  take(order.checkpoint_bytes),
                  take(order.input_bytes),
                  {}};
      if (order.stored_segments > 0 || order.bundle_bytes > 0) {
        claim.stored = StoredInputs::unpack(
            order.bundle_is_in_ring ? take(order.bundle_bytes) : segments.back(),
            {segment, segment + order.stored_segments});
      }
      if (order.is_run) {
        has_reported_ = false;
        pipe_reads_before_ = area_->pipe_reads;
        claim.later_rows = claim.arguments.piece(0).bytes();
        claim.move_to_next_row();
      }
      return claim;
    }
    orders_.release();
  }
}

/// Each task gets its own copy-on-write mappings, so no other task sees its writes.
std::vector<wire::Payload> NodeLink::map_segments(const Order& order, bool wanted) {
  std::size_t count = order.stored_segments + (order.bundle_is_in_ring ? 0 : 1);
  for (const std::uint64_t size :
       {order.argument_bytes, order.checkpoint_bytes, order.input_bytes}) {
    count += size > bounds::max_inline_bytes ? 1 : 0;
  }
  std::vector<wire::Payload> mapped;
  while (mapped.size() < count) {
    const std::deque<os::Descriptor> segments = os::receive_descriptors(socket_descriptor);
    if (segments.empty()) {
      throw std::runtime_error("an executor has run out of file descriptors");
    }
    for (const os::Descriptor& segment : segments) {
      mapped.emplace_back(wanted ? os::map_copy_on_write(segment.get()) : os::Buffer());
    }
  }
  return mapped;
}

void NodeLink::report(const Report& report, const wire::Payload& payload) {
  write(report, payload);
  wake_node();
}

void NodeLink::request(const wire::Request& request) {
  // If either fails, it does so before anything is written.
  const auto ready = [](const wire::Payload& payload) {
    return payload.is_large() ? payload.in_segment() : payload;
  };
  const wire::Payload value = ready(request.value);
  const wire::Payload details = ready(request.details);
  if (!value.empty()) {
    write({Report::Kind::request_value}, value);
  }
  write({.kind = Report::Kind::request, .request = request.kind, .request_number = request.number},
        details);
  signal_node();
}

void NodeLink::answer(const Report& report, const wire::Payload& payload, Time now) {
  // Both limits are well below what the node queues ahead, so it refills the ring in time.
  constexpr std::chrono::microseconds longest_quiet{250};
  constexpr std::uint32_t most_unannounced = 256;
  if (has_left_output(report, now)) {
    printed_at_ = now;
    return report_after_output(report, payload);
  }
  write(report, payload);
  if (!orders_.has_more() || payload.is_large() || now - woke_node_at_ >= longest_quiet ||
      ++unannounced_answers_ >= most_unannounced) {
    woke_node_at_ = now;
    wake_node();
  }
}

bool NodeLink::answer_row(Claim& claim, const Report& report, const wire::Payload& payload,
                          Time now) {
  // If the node has emptied the pipe, it counted that first, so the pipe is asked before the count.
  if (!claim.order.is_run || report.kind != Report::Kind::result || !wire::can_be_packed(payload) ||
      has_reported_ || claim.order.cancelled || area_->draining || has_left_output(report, now) ||
      area_->pipe_reads != pipe_reads_before_ || claim.order.rows_left.fetch_sub(1) <= 0) {
    return false;
  }
  // No lock is needed: only a task that has reported can have a thread that writes here.
  std::byte* record = reserve(sizeof(RowResult) + payload.size(), false);
  new (record) RowResult{.nanos = static_cast<std::uint32_t>(std::min<std::int64_t>(
                             std::chrono::nanoseconds(report.run.time).count(), UINT32_MAX))};
  payload.copy_to(record + sizeof(RowResult));
  reports_.commit();
  claim.move_to_next_row();
  return true;
}

/// Checking the pipe would slow the shortest tasks. A first write wakes the node, so it takes
/// longer than they do. Later writes may be faster, so the check also runs for a second after
/// output.
bool NodeLink::has_left_output(const Report& report, Time now) const {
  constexpr std::chrono::microseconds too_short_to_print{5};
  return (report.run.time > too_short_to_print || now - printed_at_ < std::chrono::seconds(1) ||
          ::__fpending(stdout) > 0) &&
         has_unread_output();
}

void NodeLink::report_after_output(Report report, const wire::Payload& payload) {
  report.left_output = has_unread_output();
  const std::uint32_t taken_before = area_->outputs_read;
  this->report(report, payload);
  while (report.left_output && area_->outputs_read == taken_before) {
    wait();
  }
}

bool NodeLink::has_unread_output() const {
  if (::__fpending(stdout) > 0) {
    std::fflush(stdout);
  }
  int unread = 0;
  return ::ioctl(output_.get(), FIONREAD, &unread) == 0 && unread > 0;
}

void NodeLink::write(const Report& report, const wire::Payload& payload) {
  const std::lock_guard lock(reports_mutex_);
  has_reported_.store(true, std::memory_order_relaxed);
  if (payload.is_large()) {
    const wire::Payload shared = payload.in_segment();
    if (!os::send_descriptors(socket_descriptor, std::array{shared.segment()})) {
      os::throw_errno("pass a result to the worker");
    }
  }
  std::byte* record = reserve(sizeof report + bytes_in_ring(payload.size()),
                              report.kind >= Report::Kind::request_value);
  (new (record) Report(report))->payload_bytes = payload.size();
  if (!payload.is_large()) {
    payload.copy_to(record + sizeof report);
  }
  reports_.commit();
}

/// Waits until the ring of reports has room.
std::byte* NodeLink::reserve(std::size_t size, bool is_request) {
  std::byte* record = reports_.reserve(size);
  while (record == nullptr) {
    reports_.ask_to_be_woken();
    record = reports_.reserve(size);
    if (record == nullptr) {
      signal_node();
      // Another thread may be waiting for the node's signal, and only one would get it.
      is_request ? std::this_thread::sleep_for(std::chrono::microseconds(100)) : wait();
    }
  }
  return record;
}

void NodeLink::wake_node() {
  unannounced_answers_ = 0;
  signal_node();
}

void NodeLink::signal_node() {
  if (reports_.take_sleeping_reader()) {
    os::signal_event(node_event_descriptor);
  }
}

void NodeLink::wait() { os::clear_event(executor_event_descriptor); }

}  // namespace callsign::worker
