#include "worker.hpp"

#include "directory/launch_report.hpp"
#include "node/node.hpp"
#include "os/host.hpp"
#include "os/process_table.hpp"
#include "text/digest.hpp"
#include "text/wording.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <csignal>

namespace callsign::worker {
namespace {

/// One worker's life: its key, its record, and what its launcher is told.
class Worker {
 public:
  explicit Worker(const WorkerOptions& options)
      : options_(options), log_(options.launch == Launch::owned) {
    if (options.launch != Launch::by_hand) {
      os::checked(::fcntl(launcher_descriptor, F_SETFD, FD_CLOEXEC), "find the launcher");
      launcher_ = os::Descriptor(launcher_descriptor);
    }
  }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { withdraw(); }

  void run() {
    const NodeSettings settings{id_,
                                options_.sources,
                                transport::Address::parse(options_.listen),
                                options_.cpus > 0 ? options_.cpus : os::available_cpus(),
                                options_.max_calls,
                                options_.drain_time,
                                options_.launch == Launch::owned ? ::getppid() : 0};
    const transport::Address advertised = options_.advertise.empty()
                                              ? default_advertised(settings.listen)
                                              : transport::Address::parse(options_.advertise);
    std::vector<Snapshot> snapshots =
        take_snapshots(options_.sources, settings.cpus,
                       [&](const std::string& line) { log_.pass_on(line + "\n"); });
    const transport::ClusterKey key = obtain_key();
    const auto serving = [&](std::uint16_t port) {
      const transport::Address address{advertised.host,
                                       advertised.port != 0 ? advertised.port : port};
      announce(
          {id_, address.text(), key.fingerprint(), ::getpid(), os::process_identity(::getpid())});
      log_.note(fmt::format("worker {} serves {} at {} with {}", id_,
                            join(options_.sources.modules), address.text(),
                            counted(settings.cpus, "CPU")));
    };
    run_node(settings, std::move(snapshots), key, log_, {serving, [this] { withdraw(); }});
    log_.note("stopped");
  }

  /// Returns false if no launcher is waiting to hear.
  bool tell_launcher(const std::string& report) {
    const os::Descriptor launcher = std::move(launcher_);
    if (launcher) {
      os::write_all(launcher.get(), report);
    }
    return static_cast<bool>(launcher);
  }

 private:
  static transport::Address default_advertised(const transport::Address& listen) {
    return {listen.host == "0.0.0.0" || listen.host == "::" ? os::host_name() : listen.host, 0};
  }

  transport::ClusterKey obtain_key() {
    if (options_.launch == Launch::owned) {
      std::string text;
      os::read_some(launcher_.get(), text);
      return transport::ClusterKey::parse(text, "what the launcher sent");
    }
    directory_.emplace(options_.cluster).create();
    return directory_->key();
  }

  void announce(const WorkerRecord& record) {
    if (options_.launch == Launch::detached) {
      directory_->prune_logs();
      log_.redirect(directory_->log_path(id_));
    }
    if (directory_) {
      directory_->publish(record);
    }
    tell_launcher(report_started(record));
  }

  void withdraw() const {
    if (directory_) {
      directory_->withdraw(id_);
    }
  }

  const WorkerOptions& options_;
  std::string id_ = to_hex(random_bytes(4));
  Log log_;
  os::Descriptor launcher_;
  std::optional<ClusterDirectory> directory_;
};

}  // namespace

bool run_worker(const WorkerOptions& options) {
  std::signal(SIGPIPE, SIG_IGN);
  Worker worker(options);
  try {
    worker.run();
    return true;
  } catch (const std::exception& error) {
    const auto* ours = dynamic_cast<const Error*>(&error);
    if (!worker.tell_launcher(
            report_failed(ours != nullptr ? ours->kind() : ErrorKind::unreachable, error.what()))) {
      throw;
    }
    return false;
  }
}

}  // namespace callsign::worker
