#include "worker.hpp"

#include "directory/launch_report.hpp"
#include "node/node.hpp"
#include "os/allotment.hpp"
#include "os/host.hpp"
#include "os/process_table.hpp"
#include "store/spiller.hpp"
#include "text/digest.hpp"
#include "text/wording.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <bit>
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
    const NodeSettings settings = node_settings();
    std::vector<Snapshot> snapshots =
        take_snapshots(options_.sources, settings.cpus,
                       [&](const std::string& line) { log_.pass_on(line + "\n"); });
    const transport::ClusterKey key = obtain_key();
    const auto serving = [&](const std::string& address) {
      announce({id_, address, key.fingerprint(), ::getpid(), os::process_identity(::getpid())});
      log_.note(fmt::format("worker {} serves {} at {} with {}", id_,
                            join(options_.sources.modules), address,
                            describe(settings.cpus, settings.resources)));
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
  NodeSettings node_settings() const {
    const os::Allotment allotment = os::Allotment::detect();
    NodeSettings settings{id_, options_.sources, transport::Address::parse(options_.listen)};
    settings.advertised = options_.advertise.empty()
                              ? default_advertised(settings.listen)
                              : transport::Address::parse(options_.advertise);
    settings.cpus = options_.cpus > 0 ? options_.cpus : allotment.cpus;
    settings.gpus = options_.gpus.value_or(allotment.gpus);
    // Rounded, so that hosts of one kind count as alike.
    const std::uint64_t step = std::bit_floor(allotment.memory_bytes) / 64;
    const std::uint64_t memory =
        options_.memory_bytes > 0 ? options_.memory_bytes : allotment.memory_bytes / step * step;
    set_amounts(settings.resources, memory, static_cast<double>(settings.gpus.size()),
                options_.resources);
    settings.store_bytes = options_.store_bytes > 0 ? options_.store_bytes : memory / 10 * 3;
    settings.spill_directory = Spiller::choose_directory(options_.spill_directory);
    settings.max_calls = options_.max_calls;
    settings.drain_time = options_.drain_time;
    settings.owner = options_.launch == Launch::owned ? ::getppid() : 0;
    return settings;
  }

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
  std::signal(SIGXFSZ, SIG_IGN);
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
