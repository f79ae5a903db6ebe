#include "node/worker.hpp"

#include "directory/launch_report.hpp"
#include "launcher_link.hpp"
#include "node.hpp"
#include "os/allotment.hpp"
#include "os/background.hpp"
#include "os/file.hpp"
#include "os/host.hpp"
#include "os/process_table.hpp"
#include "store/spiller.hpp"
#include "text/digest.hpp"
#include "text/number.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <bit>
#include <csignal>

namespace callsign::worker {
namespace {

/// Whoever names a worker's port expects it to open no other.
std::optional<std::uint16_t> bulk_port_beside(const transport::Address& listen) {
  const std::optional<std::string> given = os::environment("CALLSIGN_BULK_PORT");
  std::uint16_t port = 0;
  if (given && !read_number(*given, port)) {
    throw BadOption("CALLSIGN_BULK_PORT must be a port up to 65535, or 0 for a free one, not " +
                    *given);
  }
  return given || listen.port == 0 ? std::optional(port) : std::nullopt;
}

/// One worker's life: its key, its record, and what its launcher is told.
class Worker {
 public:
  explicit Worker(const WorkerSettings& options)
      : options_(options), launcher_(options.launch), log_(options.launch == Launch::owned) {}
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() {
    withdraw();
    if (announced_.valid()) {
      announced_.wait();
    }
  }

  void run() {
    NodeSettings settings = node_settings();
    settings.sources.script_arguments =
        launcher_.read_script_arguments(options_.script_arguments_source);
    Lifetime lifetime(options_.idle_time, options_.driverless_time, options_.drain_time);
    std::vector<Snapshot> snapshots =
        take_snapshots(settings.sources, settings.cpus,
                       [&](const std::string& line) { log_.pass_on(line + "\n"); });
    const transport::ClusterKey key = obtain_key();
    const auto serving = [&](const transport::Address& address) {
      WorkerRecord record{id_, address.text(), key.fingerprint(), ::getpid(),
                          os::process_identity(::getpid())};
      for (const std::string& host : settings.endpoint.alternatives) {
        record.alternatives.push_back(transport::Address{host, address.port}.text());
      }
      record.job = os::environment("SLURM_JOB_ID").value_or("");
      Words served = options_.sources.modules;
      for (const std::string& program : options_.sources.programs) {
        served.push_back(program.substr(0, program.find_first_of("(=")));
      }
      announce(record, fmt::format("worker {} serves {} at {} with {}", id_, join(served),
                                   record.address, describe(settings.cpus, settings.resources)));
      return record;
    };
    const auto tick = [&](const Lifetime::Activity& activity) {
      if (announced_.valid() && announced_.wait_for(Duration()) == std::future_status::ready) {
        announced_.get();
      }
      refresh_record();
      return launcher_.has_given_up() ? "its launcher has given up"
                                      : lifetime.reason_to_stop(activity);
    };
    run_node(settings, std::move(snapshots), key, log_, {serving, [this] { withdraw(); }, tick});
    log_.note("stopped");
  }

  LauncherLink& launcher() { return launcher_; }

 private:
  NodeSettings node_settings() const {
    const os::Allotment allotment = os::Allotment::detect_own_share();
    NodeSettings settings{id_, options_.sources,
                          transport::Endpoint::choose(options_.listen, options_.advertise)};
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
    settings.bulk_port = bulk_port_beside(settings.endpoint.listen);
    settings.max_calls = options_.max_calls;
    settings.drain_time = options_.drain_time;
    settings.owner = options_.launch == Launch::owned ? ::getppid() : 0;
    if (options_.launch != Launch::owned && !options_.driverless_time) {
      const ClusterDirectory cluster(options_.cluster);
      settings.jobs = {cluster,
                       options_.launch == Launch::pod ? callsign_home() / ".pod" : cluster.path(),
                       options_.own_job, options_.own_study};
    }
    return settings;
  }

  transport::ClusterKey obtain_key() {
    if (options_.launch == Launch::owned || options_.launch == Launch::remote) {
      return launcher_.read_key();
    }
    if (options_.launch == Launch::pod) {
      return ClusterDirectory(options_.cluster).key();
    }
    directory_.emplace(options_.cluster).create();
    return directory_->key();
  }

  void announce(const WorkerRecord& record, const std::string& note) {
    published_ = directory_ ? std::optional(record) : std::nullopt;
    const auto job = std::make_shared<std::packaged_task<void()>>([this, record, note] {
      open_log();
      if (directory_) {
        directory_->publish(record);
      }
      launcher_.tell(report_started(record));
      log_.note(note);
    });
    announced_ = job->get_future();
    files_.post([job] { (*job)(); });
  }

  void open_log() {
    if (options_.launch == Launch::detached || options_.launch == Launch::remote ||
        options_.launch == Launch::job) {
      const ClusterDirectory home(options_.cluster);
      os::make_private_directory(home.path());
      os::make_private_directory(home.log_path(id_).parent_path());
      // SSH workers' records are on another host, so only age shows that a log's worker is dead.
      home.prune_logs(std::chrono::days(options_.launch == Launch::remote ? 30 : 0));
      log_.redirect(home.log_path(id_));
    }
  }

  void refresh_record() {
    if (published_ && directory_ && Clock::now() - refreshed_at_ > bounds::record_life / 6 &&
        !files_.is_busy()) {
      refreshed_at_ = Clock::now();
      files_.post([directory = *directory_, record = *published_] { directory.refresh(record); });
    }
  }

  void withdraw() {
    if (std::exchange(published_, std::nullopt) && directory_) {
      files_.post([directory = *directory_, id = id_] { directory.withdraw(id); });
    }
  }

  const WorkerSettings& options_;
  LauncherLink launcher_;  ///< Before the log, which has a thread.
  std::string id_ = to_hex(random_bytes(4));
  Log log_;
  std::optional<ClusterDirectory> directory_;
  std::optional<WorkerRecord> published_;
  Time refreshed_at_ = Clock::now();
  /// Ready once the record is written and the launcher is told. That job uses `this`.
  std::future<void> announced_;
  /// Does the file I/O, since the node's loop must not wait for a cluster directory's file server.
  os::BackgroundThread files_;
};

}  // namespace

bool run_worker(const WorkerSettings& options) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  Worker worker(options);
  try {
    worker.run();
    return true;
  } catch (const std::exception& error) {
    const auto* ours = dynamic_cast<const Error*>(&error);
    if (!worker.launcher().tell(
            report_failed(ours != nullptr ? ours->kind() : ErrorKind::unreachable, error.what()))) {
      throw;
    }
    return false;
  }
}

}  // namespace callsign::worker
