#include "executor_process.hpp"

#include "executor/native_functions.hpp"
#include "link/stored_inputs.hpp"
#include "os/process_table.hpp"
#include "programs/program_functions.hpp"
#include "wire/rows.hpp"

#include <unistd.h>

#include <csignal>
#include <cstring>
#include <new>

namespace callsign::worker {
namespace {

void write_order(std::byte* record, const wire::Call& call, std::uint32_t cpus,
                 const StoredInputs& inputs, bool bundle_is_in_ring) {
  new (record) Order{.state = Order::State::queued,
                     .cancelled = false,
                     .function = call.function,
                     .attempt = call.attempt.number,
                     .cpus = cpus,
                     .argument_bytes = call.arguments.size(),
                     .checkpoint_bytes = call.checkpoint.size(),
                     .input_bytes = call.inputs.size(),
                     .stored_segments = static_cast<std::uint32_t>(inputs.segments.size()),
                     .bundle_is_in_ring = bundle_is_in_ring,
                     .bundle_bytes = inputs.bundle.size(),
                     .items_taken = 0,
                     .limits_memory = call.resources.contains(memory_resource),
                     .memory_at_start = 0,
                     .awaits_variant = call.variant != wire::VariantName::none,
                     .trial = call.trial,
                     .seed = call.seed,
                     .stores_result = static_cast<bool>(call.result_name),
                     .grace = call.grace,
                     .rank = call.rank ? call.rank->rank : 0,
                     .ranks = call.rank ? call.rank->ranks : 1,
                     .cache_step = call.cache_step,
                     .is_run = call.rows > 0,
                     .rows_left = static_cast<std::int32_t>(call.rows) - 1};
}

}  // namespace

struct ExecutorProcess::Wiring {
  Wiring() { os::checked(::ftruncate(area.get(), sizeof(SharedArea)), "size shared memory"); }

  os::Command command(const Plan& plan, int executor_event, int node_event) {
    const Snapshot& snapshot = plan.snapshot;
    setup = snapshot.setup.encode().in_segment();
    // Use /proc/self/exe, since the program's file may have been replaced. Start a new session: in
    // the node's, its death would orphan the executor's group, and the kernel sends SIGHUP to an
    // orphaned group with a stopped member, as there is while the executor kills its tree.
    os::Command result{.arguments = {"callsign", snapshot.setup.programs ? program_executor_argument
                                                                         : executor_argument},
                       .program = "/proc/self/exe",
                       .environment = plan.environment,
                       .group = os::Command::Group::own_session,
                       .starts_in_background = true};
    if (!snapshot.interpreter.empty()) {
      result.arguments = snapshot.interpreter;
      result.program.clear();
    }
    const int written = output.writer.get();
    result.descriptors = {-1,
                          written,
                          written,
                          setup.segment(),
                          area.get(),
                          executor_event,
                          node_event,
                          sockets.second.get(),
                          reply_sockets.second.get()};
    for (const Snapshot::Module& module : snapshot.modules) {
      result.descriptors.insert(result.descriptors.end(),
                                {module.library.get(), module.source.get()});
    }
    return result;
  }

  os::Descriptor area = os::make_segment("callsign-rings");
  std::pair<os::Descriptor, os::Descriptor> sockets = os::make_socket_pair();
  std::pair<os::Descriptor, os::Descriptor> reply_sockets = os::make_socket_pair();
  os::Pipe output = os::make_pipe();
  wire::Payload setup;
};

ExecutorProcess::ExecutorProcess(transport::EventLoop& loop, const Plan& plan, Receive receive,
                                 OutputPipe::Print print)
    : ExecutorProcess(loop, plan, std::move(receive), std::move(print), Wiring()) {}

ExecutorProcess::ExecutorProcess(transport::EventLoop& loop, const Plan& plan, Receive receive,
                                 OutputPipe::Print print, Wiring&& wiring)
    : cpus_(plan.cpus),
      receive_(std::move(receive)),
      memory_(os::map_writable(wiring.area.get(), sizeof(SharedArea))),
      area_(*reinterpret_cast<SharedArea*>(memory_.get())),
      orders_(area_.orders),
      reports_(area_.reports),
      executor_event_(os::make_event()),
      node_event_(os::make_event()),
      socket_(std::move(wiring.sockets.first)),
      replies_(loop, std::move(wiring.reply_sockets.first)),
      output_(std::move(wiring.output.reader), std::move(print)),
      process_(wiring.command(plan, executor_event_.get(), node_event_.get())) {
  for (const int descriptor : {node_event_.get(), socket_.get()}) {
    os::set_nonblocking(descriptor);
  }
  on_report_ = loop.when_readable(node_event_.get(), [this] {
    os::clear_event(node_event_.get());
    read_reports();
  });
  watch_output(loop, true);
  if (!reports_.ask_to_be_woken()) {
    os::signal_event(node_event_.get());
  }
}

std::optional<std::uint64_t> ExecutorProcess::assign(const wire::Call& call,
                                                     std::span<const wire::Payload> stored,
                                                     bool ahead) {
  StoredInputs inputs = StoredInputs::pack(stored, call.stored);
  const std::size_t payload_bytes = bytes_in_ring(call.arguments.size()) +
                                    bytes_in_ring(call.checkpoint.size()) +
                                    bytes_in_ring(call.inputs.size());
  const std::size_t bundle_bytes = inputs.bundle.size();
  const bool bundle_is_in_ring =
      !inputs.bundle.is_large() && payload_bytes + bundle_bytes <= 3 * bounds::max_inline_bytes;
  const std::size_t size =
      sizeof(Order) + payload_bytes + (bundle_is_in_ring ? bytes_in_ring(bundle_bytes) : 0);
  // Orders queued ahead leave room for the largest order that must start at once.
  std::byte* record = orders_.reserve(size, ahead ? Ring::capacity / 5 : Ring::capacity);
  if (record == nullptr || (ahead && (inputs.segments.size() > os::max_descriptors_at_once / 2 ||
                                      bundle_bytes > mebibyte))) {
    return std::nullopt;
  }
  std::vector<int> segments;
  std::byte* next = record + sizeof(Order);
  for (const wire::Payload* payload : {&call.arguments, &call.checkpoint, &call.inputs}) {
    if (payload->is_large()) {
      segments.push_back(payload->segment());
    } else {
      payload->copy_to(next);
      next += bytes_in_ring(payload->size());
    }
  }
  segments.insert(segments.end(), inputs.segments.begin(), inputs.segments.end());
  if (bundle_is_in_ring) {
    inputs.bundle.copy_to(next);
  } else {
    try {
      inputs.bundle = inputs.bundle.in_segment();
    } catch (const std::system_error&) {
      return std::nullopt;  // The call waits until the host has the memory.
    }
    segments.push_back(inputs.bundle.segment());
  }
  if (!send_segments(segments)) {
    return std::nullopt;
  }
  write_order(record, call, cpus_, inputs, bundle_is_in_ring);
  grace_ = std::max<Duration>(grace_.value_or(call.grace), call.grace);
  unannounced_orders_ = true;
  ++open_orders_;
  return orders_.commit();
}

/// Returns false if none was sent. If only some were, the executor notices and fails the task.
bool ExecutorProcess::send_segments(std::span<const int> segments) {
  for (std::size_t sent = 0; sent < segments.size(); sent += os::max_descriptors_at_once) {
    const std::size_t count = std::min(segments.size() - sent, os::max_descriptors_at_once);
    if (!os::send_descriptors(socket_.get(), segments.subspan(sent, count))) {
      return sent > 0;
    }
  }
  return true;
}

bool ExecutorProcess::revoke(std::uint64_t ticket) {
  auto* order = reinterpret_cast<Order*>(orders_.unreleased(ticket));
  auto expected = Order::State::queued;
  const bool revoked =
      order != nullptr && order->state.compare_exchange_strong(expected, Order::State::revoked);
  open_orders_ -= revoked ? 1 : 0;
  return revoked;
}

std::uint32_t ExecutorProcess::revoke_rows(std::uint64_t ticket) {
  auto* order = reinterpret_cast<Order*>(orders_.unreleased(ticket));
  return order != nullptr ? static_cast<std::uint32_t>(std::max(order->rows_left.exchange(0), 0))
                          : 0;
}

void ExecutorProcess::flag_cancelled(std::uint64_t ticket) {
  if (auto* order = reinterpret_cast<Order*>(orders_.unreleased(ticket))) {
    order->cancelled = true;
    os::signal_event(executor_event_.get());
  }
}

void ExecutorProcess::flag_suspended(std::uint64_t ticket) {
  if (auto* order = reinterpret_cast<Order*>(orders_.unreleased(ticket))) {
    order->suspended = true;
  }
}

bool ExecutorProcess::has_noticed(std::uint64_t ticket) const {
  const auto* order = reinterpret_cast<const Order*>(orders_.unreleased(ticket));
  return order != nullptr && order->noticed;
}

void ExecutorProcess::item_taken(std::uint64_t ticket) {
  if (auto* order = reinterpret_cast<Order*>(orders_.unreleased(ticket))) {
    ++order->items_taken;
    os::signal_event(executor_event_.get());
  }
}

void ExecutorProcess::confirm_checkpoint() {
  ++area_.reports_acknowledged;
  os::signal_event(executor_event_.get());
}

std::uint64_t ExecutorProcess::memory_bytes(std::uint64_t ticket) const {
  const auto* order = reinterpret_cast<const Order*>(orders_.unreleased(ticket));
  const std::uint64_t at_start = order != nullptr ? order->memory_at_start.load() : 0;
  return at_start == 0 ? 0 : std::max(os::tree_memory_bytes(pid()), at_start) - at_start;
}

void ExecutorProcess::dismiss() {
  const auto grace = std::max<Duration>(grace_.value_or(bounds::grace), bounds::least_exit_grace);
  kill_at_ = kill_at_.value_or(Clock::now() + grace);
  area_.exiting = true;
  os::signal_event(executor_event_.get());
}

void ExecutorProcess::wake() {
  if (std::exchange(unannounced_orders_, false) && orders_.take_sleeping_reader()) {
    os::signal_event(executor_event_.get());
  }
}

void ExecutorProcess::read_reports() {
  try {
    while (!damaged_) {
      if (const std::span<const std::byte> record = reports_.peek(); !record.empty()) {
        static_cast<Report::Kind>(record[0]) == Report::Kind::rows ? gather_row(record)
                                                                   : read_report(record);
        reports_.release();
      } else if (reports_.ask_to_be_woken()) {
        pass_on_rows();
        break;
      }
    }
  } catch (const BadMessage&) {
    damaged_ = true;
    kill();
  }
  if (reports_.take_sleeping_writer()) {
    os::signal_event(executor_event_.get());
  }
}

void ExecutorProcess::gather_row(std::span<const std::byte> record) {
  const std::span<const std::byte> result =
      record.subspan(std::min(record.size(), sizeof(RowResult)));
  if (wire::bytes_of_rows(result, 1) != result.size() ||
      result.size() > bounds::max_packed_row_bytes) {
    throw BadMessage("a row's result is damaged");
  }
  if (row_results_.size() + result.size() > bounds::max_inline_bytes) {
    pass_on_rows();
  }
  row_results_.insert(row_results_.end(), result.begin(), result.end());
  ++rows_.rows;
  rows_.run.time +=
      std::chrono::nanoseconds(reinterpret_cast<const RowResult*>(record.data())->nanos);
}

void ExecutorProcess::pass_on_rows() {
  if (rows_.rows > 0) {
    wire::Payload results(os::Buffer::copy_of(row_results_));
    row_results_.clear();
    receive_.report(std::exchange(rows_, {Report::Kind::rows}), std::move(results));
  }
}

void ExecutorProcess::read_report(std::span<const std::byte> record) {
  pass_on_rows();
  Report report;
  std::memcpy(static_cast<void*>(&report), record.data(), std::min(record.size(), sizeof report));
  if (record.size() != sizeof report + bytes_in_ring(report.payload_bytes) ||
      report.kind > Report::Kind::request || report.request > wire::Request::Kind::waiting ||
      static_cast<int>(report.error) >= detail::error_kind_count ||
      report.run.kernel > wire::KernelOrigin::memory) {
    throw BadMessage("a report is damaged");
  }
  open_orders_ -= report.is_last() ? 1 : 0;
  is_ready_ = is_ready_ || report.kind == Report::Kind::ready;
  if (report.left_output) {
    output_.read_all();
    area_.outputs_read = ++outputs_taken_;
    os::signal_event(executor_event_.get());
  }
  if (output_.has_tail() && (report.is_last() || report.kind == Report::Kind::ready)) {
    if (const std::string tail = output_.take_tail(); report.ends_trial && !tail.empty()) {
      receive_.report({Report::Kind::output},
                      wire::Payload(os::Buffer::copy_of(os::as_bytes(tail))));
    }
  }
  wire::Payload payload = payload_of(report, record);
  if (report.kind == Report::Kind::request_value) {
    request_value_ = std::move(payload);
  } else if (report.kind == Report::Kind::request) {
    receive_.request({report.request, report.request_number, std::move(payload),
                      std::exchange(request_value_, {})});
  } else {
    receive_.report(report, std::move(payload));
  }
}

wire::Payload ExecutorProcess::payload_of(const Report& report, std::span<const std::byte> record) {
  if (report.payload_bytes <= bounds::max_inline_bytes) {
    return wire::Payload(os::Buffer::copy_of(record.subspan(sizeof report, report.payload_bytes)));
  }
  std::deque<os::Descriptor> segments = os::receive_descriptors(socket_.get());
  if (segments.empty()) {
    throw BadMessage("a report came without its segment");
  }
  return wire::Payload::of_segment(std::move(segments.front()), report.payload_bytes);
}

void ExecutorProcess::watch_output(transport::EventLoop& loop, bool is_watched) {
  if (!is_watched) {
    on_output_.reset();
  } else if (!on_output_) {
    on_output_ = loop.when_readable(output_.descriptor(), [this] { read_output(); });
  }
}

/// No task starts while the pipe holds an earlier task's output. So once the reports are read, any
/// output that was already in the pipe belongs to the oldest unfinished task.
void ExecutorProcess::read_output() {
  if (!os::wait_readable(output_.descriptor(), {})) {
    return;
  }
  const std::uint32_t taken_before = outputs_taken_;
  read_reports();
  ++area_.pipe_reads;
  if (outputs_taken_ == taken_before && !output_.read_once()) {
    on_output_.reset();  // Readable with nothing to read: closed.
  }
}

void ExecutorProcess::tick() {
  read_reports();
  output_.tick();
  if (!kill_at_ && area_.exiting) {
    dismiss();
  }
  if (kill_at_ && Clock::now() >= *kill_at_) {
    kill();
  }
}

std::string ExecutorProcess::take_last_output() {
  output_.read_all();
  return output_.take_tail();
}

std::optional<std::string> ExecutorProcess::poll_exit() {
  const std::optional<os::ExitStatus> status = process_.poll();
  if (!status) {
    return std::nullopt;
  }
  read_reports();
  std::string how =
      damaged_ ? "overwrote memory that it shares with the worker" : status->describe();
  if (!damaged_ && status->signal == SIGKILL) {
    how += ", perhaps because the host ran out of memory";
  }
  const std::string tail = take_last_output();
  return tail.empty() ? how : how + std::string(wire::output_heading) + tail;
}

}  // namespace callsign::worker
