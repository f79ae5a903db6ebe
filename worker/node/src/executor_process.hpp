#pragma once

#include "jit/snapshot.hpp"
#include "link/records.hpp"
#include "os/process.hpp"
#include "output_pipe.hpp"
#include "reply_queue.hpp"
#include "transport/event_loop.hpp"

#include <functional>
#include <optional>

namespace callsign::worker {

/// The node's handle on one executor: its process, its rings and its output.
class ExecutorProcess {
 public:
  /// Both may throw BadMessage, which kills the executor.
  struct Receive {
    std::function<void(const Report& report, wire::Payload&& payload)> report;
    std::function<void(wire::Request&& request)> request;
  };

  struct Plan {
    const Snapshot& snapshot;
    std::uint32_t cpus;
    std::vector<std::string> environment;
  };

  /// `print` gets a task's output after earlier tasks' reports, and before its own final report.
  ExecutorProcess(transport::EventLoop& loop, const Plan& plan, Receive receive,
                  OutputPipe::Print print);
  ExecutorProcess(const ExecutorProcess&) = delete;
  ExecutorProcess& operator=(const ExecutorProcess&) = delete;
  ~ExecutorProcess() { take_last_output(); }

  /// These carry out the Dispatcher's effects of the same names.
  std::optional<std::uint64_t> assign(const wire::Call& call, std::span<const wire::Payload> stored,
                                      bool ahead);
  bool revoke(std::uint64_t ticket);
  std::uint32_t revoke_rows(std::uint64_t ticket);
  void flag_cancelled(std::uint64_t ticket);
  void flag_suspended(std::uint64_t ticket);
  bool has_noticed(std::uint64_t ticket) const;
  std::string recent_output() const { return output_.tail(); }
  void confirm_checkpoint();
  void item_taken(std::uint64_t ticket);
  std::uint64_t memory_bytes(std::uint64_t ticket) const;
  void reply(wire::Reply&& reply) { replies_.send(std::move(reply)); }
  void dismiss();
  void kill() const { process_.kill(); }

  void flag_draining() { area_.draining = true; }
  /// Wakes the executor if it sleeps with orders waiting. Once per batch is enough.
  void wake();
  void read_reports();
  /// Call every bounds::tick.
  void tick();
  /// It has loaded its modules, and has no order.
  bool is_idle() const { return is_ready_ && open_orders_ == 0; }
  void read_output();
  /// While the pipe is not watched, output is read only when a task ends.
  void watch_output(transport::EventLoop& loop, bool is_watched);
  /// If true, the executor may finish one order and start the next without waking the node.
  bool has_several_orders() const { return open_orders_ > 1; }

  /// If the process has ended, reads its last reports and returns the rest of "its process ...".
  std::optional<std::string> poll_exit();
  pid_t pid() const { return process_.pid(); }
  std::size_t loading_module() const { return area_.loading_module; }

 private:
  /// The executor's ends of the descriptors, which the node closes once the process has started.
  struct Wiring;
  ExecutorProcess(transport::EventLoop& loop, const Plan& plan, Receive receive,
                  OutputPipe::Print print, Wiring&& wiring);

  void read_report(std::span<const std::byte> record);
  void gather_row(std::span<const std::byte> record);
  void pass_on_rows();
  wire::Payload payload_of(const Report& report, std::span<const std::byte> record);
  std::string take_last_output();

  bool send_segments(std::span<const int> segments);

  std::uint32_t cpus_;
  Receive receive_;
  std::shared_ptr<std::byte> memory_;
  SharedArea& area_;
  RingWriter orders_;
  RingReader reports_;
  os::Descriptor executor_event_;
  os::Descriptor node_event_;
  os::Descriptor socket_;
  ReplyQueue replies_;
  OutputPipe output_;
  os::Process process_;
  transport::EventLoop::Subscription on_report_;
  transport::EventLoop::Subscription on_output_;
  /// The value of the request whose details come next.
  wire::Payload request_value_;
  /// The RowResults that have been read since the last report.
  Report rows_{Report::Kind::rows};
  std::vector<std::byte> row_results_;
  std::uint32_t outputs_taken_ = 0;
  std::int64_t open_orders_ = 0;
  /// The longest grace period of any call that it was given.
  std::optional<Duration> grace_;
  /// Set once it has been dismissed, or has begun to exit by itself.
  std::optional<Time> kill_at_;
  bool is_ready_ = false;
  bool unannounced_orders_ = false;
  bool damaged_ = false;
};

}  // namespace callsign::worker
