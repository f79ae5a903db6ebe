#include "executor/executor.hpp"

#include "cache_witness.hpp"
#include "os/host.hpp"
#include "os/process_table.hpp"
#include "os/signals.hpp"
#include "result_segments.hpp"
#include "running_task.hpp"
#include "text/wording.hpp"
#include "wire/value_codec.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <fstream>
#include <thread>

namespace callsign::worker {
namespace {

wire::Payload text_payload(const std::string& text) {
  return wire::Payload(os::Buffer::copy_of(os::as_bytes(abridge(text, bounds::max_error_bytes))));
}

/// Kills this process and its descendants as soon as the node is gone, for whatever reason. Until
/// then the same thread frees idle segments, since the main one may be asleep or in a long task.
void follow_node_in_death(std::shared_ptr<ResultSegments> segments) {
  // Orphaned grandchildren come to us, so that they stay in our tree.
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::thread([segments = std::move(segments)] {
    os::block_signals_on_this_thread();
    pollfd node{socket_descriptor, POLLRDHUP, 0};
    constexpr int millis_between_trims = 1000;
    while (::poll(&node, 1, millis_between_trims) <= 0) {
      segments->trim(Clock::now());
    }
    bool has_spared = false;
    for (const pid_t child : os::children_of(::getpid())) {
      has_spared = os::kill_tree(child) || has_spared;
    }
    ::kill(has_spared ? ::getpid() : -::getpid(), SIGKILL);
  }).detach();
}

/// Slurm and systemd signal every process of a job. The node then drains, and tasks must survive to
/// learn of it. The signals get a handler rather than SIG_IGN, which children would inherit.
void leave_stop_signals_to_node() {
  struct sigaction action {};
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  action.sa_sigaction = [](int number, siginfo_t* info, void* /*context*/) {
    // The signal still kills if the task sent it to itself, or if this is a forked child.
    if (info->si_pid == ::getpid() || ::getpgrp() != ::getpid()) {
      ::signal(number, SIG_DFL);
      ::raise(number);
    }
  };
  ::sigaction(SIGTERM, &action, nullptr);
  ::sigaction(SIGINT, &action, nullptr);
}

/// Counts forks. A child inherits the arguments' mappings, which `use_count` can't see.
std::atomic<std::uint64_t> forks = 0;
/// Null unless the executor is serving.
std::atomic<const NodeLink*> serving_link = nullptr;
bool is_forked = false;
std::atomic<bool> directory_has_changed = false;

void enter_forked_child() {
  const NodeLink* link = serving_link;
  if (!std::exchange(is_forked, true) && link != nullptr) {
    link->map_for_reading();
  }
}

/// `tensors` may be null.
Value decode_arguments(const NodeLink::Claim& claim, Nesting& nesting, StoredTensors* tensors) {
  if (claim.inputs.empty()) {
    return wire::decode_value(claim.arguments);
  }
  List inputs = wire::decode_value(claim.inputs).as<List>();
  auto stored = claim.stored.begin();
  for (Value& input : inputs) {
    const auto* bytes = input.get_if<Bytes>();
    if (bytes == nullptr && stored == claim.stored.end()) {
      throw BadMessage("a call has fewer stored inputs than it refers to");
    }
    if (bytes != nullptr) {
      input = wire::decode_value(wire::Payload(os::Buffer::copy_of(*bytes)));
    } else {
      input = wire::decode_value(stored->payload);
      if (tensors != nullptr) {
        tensors->add(stored->name, input);
      }
      ++stored;
    }
    if (const Value* position = input.content_of(handle_tag)) {
      input = nesting.calls()->adopt(position->as<std::uint64_t>());
    }
  }
  return wire::decode_value(claim.arguments, inputs);
}

class Executor {
 public:
  Executor(Functions& functions, ConnectNestedCalls connect,
           std::shared_ptr<ResultSegments> segments)
      : functions_(functions),
        segments_(std::move(segments)),
        setup_(ExecutorSetup::decode(wire::Payload(os::map_file(setup_descriptor)))),
        nesting_(link_, connect) {
    for (int descriptor = setup_descriptor; descriptor < first_module_descriptor; ++descriptor) {
      ::fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    }
  }

  void serve() {
    try {
      link_.report_after_output({Report::Kind::ready}, load_modules());
    } catch (const BadFile& error) {
      link_.report({Report::Kind::load_failed}, text_payload(error.what()));
      // A module that is half loaded may not survive its destructors.
      std::fflush(nullptr);
      std::_Exit(0);
    }
    // Opened after loading, since a module may change the working directory as it loads.
    const os::Descriptor directory(::open(".", O_PATH | O_CLOEXEC));
    serving_link = &link_;
    while (!functions_.is_broken() &&
           ((!functions_.needs_replacing() && clean_up()) || hosts_actor_)) {
      std::optional<NodeLink::Claim> claim = link_.claim();
      if (!claim) {
        break;
      }
      // A system call would slow the shortest tasks by a third, so they get one only after a noted
      // chdir. A longer task may have changed the directory in a way that nothing noted.
      constexpr std::chrono::microseconds short_time{5};
      run_ = claim->order.is_run ? functions_.begin_run() : nullptr;
      Time start = Clock::now();
      for (bool has_next_row = true; has_next_row; start = last_call_ended_) {
        has_next_row = answer(*claim, start);
        if (!hosts_actor_ && (last_call_ended_ - start >= short_time || directory_has_changed)) {
          std::ignore = ::fchdir(directory.get());
          directory_has_changed = false;
        }
      }
      link_.release();
    }
    nesting_.end_call(false);
    serving_link = nullptr;
    link_.announce_exit();
  }

 private:
  /// Tasks' orphans become our children, and then zombies. Reaping them could steal an exit status
  /// from a module, so when there are too many this returns false and the executor is replaced.
  bool clean_up() {
    if (last_call_ended_ - tidied_ < std::chrono::seconds(1)) {
      return true;
    }
    tidied_ = last_call_ended_;
    functions_.clean_up();
    return os::children_of(::getpid()).size() <= bounds::max_executor_children;
  }

  wire::Payload load_modules() {
    LoadedModules loaded = functions_.load(setup_, link_.area().loading_module);
    for (CatalogEntry& entry : loaded.catalog) {
      if (!setup_.build_id.empty()) {
        entry.build = setup_.build_id;
        entry.sources = nullptr;
        entry.study_keys = {setup_.build_id, setup_.build_id};
      }
    }
    catalog_ = loaded.catalog;
    if (setup_.catalog_digest.empty()) {
      return loaded.encode();
    }
    if (setup_.catalog_digest != loaded.catalog_digest()) {
      throw BadFile(
          "the modules now register other functions than they did when the worker loaded them");
    }
    return {};
  }

  /// Returns whether the claim is of a run, and has moved to its next row.
  bool answer(NodeLink::Claim& claim, Time start) {
    const std::uint64_t forks_before = forks;
    // Copying this is quicker than clearing one.
    static const Report blank{Report::Kind::result};
    Report report = blank;
    const auto fail = [&](ErrorKind kind, const std::string& message) {
      report.kind = Report::Kind::failure;
      report.error = kind;
      return text_payload(message);
    };
    const auto subject = [&] {
      return catalog_.at(claim.order.function).signature.name + " on " + os::host_name();
    };
    wire::Payload payload;
    try {
      payload = wire::encode_value(run(claim, report.run));
      if (payload.is_large()) {
        // A segment that stays mapped here would count as this task's memory, or a later one's.
        payload = segments_->share(payload, !claim.order.limits_memory,
                                   claim.order.stores_result ? &report.run.checksum : nullptr);
      }
    } catch (const TaskHandedBack&) {
      report.kind = Report::Kind::handed_back;
    } catch (const TaskRaised& error) {
      payload = fail(error.kind(), fmt::format("{} threw {}", subject(), error.what()));
      report.exception_bytes = static_cast<std::uint32_t>(error.exception().size());
      payload = wire::Payload(os::Buffer::copy_of(
          os::as_bytes(std::string(os::as_text(payload.piece(0).bytes())) + error.exception())));
      payload = payload.is_large() ? payload.in_segment() : payload;
    } catch (const TaskFailed& error) {
      payload = fail(error.kind(), fmt::format("{} threw {}", subject(), error.what()));
    } catch (const SignatureMismatch& error) {
      payload = fail(error.kind(), error.what());
    } catch (const BadFile& error) {
      payload = fail(ErrorKind::task_failed, fmt::format("{}: {}", subject(), error.what()));
    } catch (const Error& error) {
      payload = fail(error.kind(), fmt::format("{}: {}", subject(), error.what()));
    } catch (const std::exception& error) {
      payload = fail(ErrorKind::task_failed, fmt::format("{}: {}", subject(), error.what()));
    }
    if (report.kind != Report::Kind::result) {
      run_.reset();
    }
    nesting_.end_call(hosts_actor_);
    if (report.kind == Report::Kind::failure) {
      wait_for_drain(Clock::now() - start);
    }
    report.ends_trial = claim.order.trial != 0;
    report.started = start;
    last_call_ended_ = Clock::now();
    report.run.time = last_call_ended_ - start;
    report.run.arguments_free =
        claim.arguments.piece(0).data.use_count() == 1 && forks == forks_before;
    if (link_.answer_row(claim, report, payload, last_call_ended_)) {
      return true;
    }
    run_.reset();
    link_.answer(report, payload, last_call_ended_);
    return false;
  }

  /// Slurm signals a job's processes one by one, so a task may fail because its child was killed
  /// before the node got the signal. Delay the failure so that the drain is announced first.
  void wait_for_drain(Duration run_time) {
    constexpr std::chrono::milliseconds shortest_task{10};
    constexpr std::chrono::milliseconds longest_wait{250};
    if (run_time < shortest_task) {
      return;
    }
    rusage reaped{};
    ::getrusage(RUSAGE_CHILDREN, &reaped);
    if (std::exchange(reaped_page_faults_, reaped.ru_minflt) == reaped.ru_minflt &&
        os::children_of(::getpid()).empty()) {
      return;
    }
    const Time deadline = Clock::now() + std::min<Duration>(run_time, longest_wait);
    while (!link_.area().draining && Clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  Value run(const NodeLink::Claim& claim, wire::RunFacts& facts) {
    const CatalogEntry& entry = catalog_.at(claim.order.function);
    const Signature& signature = entry.signature;
    StoredTensors stored;
    Value decoded =
        decode_arguments(claim, nesting_, functions_.keeps_objects() ? &stored : nullptr);
    if (claim.order.cache_step == wire::CacheStep::probe) {
      return probe_paths(entry, decoded, digester_);
    }
    List* arguments = decoded.get_if<List>();
    if (arguments == nullptr) {
      throw BadMessage("a call's arguments are not a list");
    }
    const Bindings bindings = check_arguments(signature, *arguments);
    if (const std::string variant =
            functions_.prepare(claim.order.function, bindings, *arguments, facts);
        !variant.empty()) {
      link_.report({Report::Kind::variant_in_use}, text_payload(variant));
    }
    if (claim.order.awaits_variant) {
      link_.report({Report::Kind::prepared}, {});
    }
    if (claim.order.limits_memory) {
      segments_->trim(Time::max());
      memory_at_start_ = hosts_actor_ ? memory_at_start_ : os::tree_memory_bytes(::getpid());
      claim.order.memory_at_start = memory_at_start_;
    }
    std::unique_ptr<CacheWitness> witness;
    if (claim.order.cache_step == wire::CacheStep::run && !functions_.has_other_packages()) {
      witness = std::make_unique<CacheWitness>(entry, decoded, digester_);
    }
    RunningTask task(claim, signature, bindings, link_, functions_, nesting_, stored);
    Value result = functions_.call(claim.order.function, *arguments, task);
    if (nesting_.is_open()) {
      run_.reset();  // It may wait for children now.
    }
    // A gang's result is rank 0's, and its other ranks often return nothing.
    const bool may_forward =
        entry.role == Role::function && task.ranks() == 1 && !task.was_cut_short();
    const bool has_result =
        task.rank() == 0 &&
        (!nesting_.is_open() || nesting_.calls()->resolve(result, signature, may_forward));
    if (task.was_cut_short()) {
      throw TaskHandedBack();
    }
    // A task may return early when its worker drains.
    facts.witness = witness && !link_.area().draining && !functions_.has_unkeyed_code()
                        ? witness->testify()
                        : 0;
    if (!has_result) {
      return {};
    }
    if (!signature.yields()) {
      check_result(signature, bindings, result);
    }
    hosts_actor_ = hosts_actor_ || entry.role == Role::constructor;
    return result;
  }

  Functions& functions_;
  std::shared_ptr<ResultSegments> segments_;
  ExecutorSetup setup_;
  NodeLink link_;
  Nesting nesting_;
  Catalog catalog_;
  PathDigester digester_;
  /// From Functions::begin_run.
  std::shared_ptr<void> run_;
  bool hosts_actor_ = false;
  std::uint64_t memory_at_start_ = 0;
  /// The page faults of reaped children. A change shows that a child has ended.
  std::int64_t reaped_page_faults_ = 0;
  Time last_call_ended_{};
  Time tidied_ = Clock::now();
};

}  // namespace

void run_executor(Functions& functions, ConnectNestedCalls connect) {
  leave_stop_signals_to_node();
  const auto segments = std::make_shared<ResultSegments>();
  follow_node_in_death(segments);
  ::pthread_atfork(
      nullptr, [] { ++forks; }, enter_forked_child);
  // When the host runs out of memory, the kernel should take a task, not the node.
  std::ofstream("/proc/self/oom_score_adj") << 500;
  ::prctl(PR_SET_NAME, "callsign-exec");
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  Executor(functions, connect, segments).serve();
}

void note_directory_change() { directory_has_changed = true; }

bool is_forked_from_executor() { return is_forked; }

}  // namespace callsign::worker
