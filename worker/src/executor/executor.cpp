#include "executor/executor.hpp"

#include "executor/node_link.hpp"
#include "os/host.hpp"
#include "os/process_table.hpp"
#include "os/signals.hpp"
#include "text/wording.hpp"
#include "wire/value_codec.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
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

/// Ends this process and all that it started as soon as the node is gone, however it went.
void follow_node_in_death() {
  // Orphaned grandchildren come to us, so that they stay in our tree.
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::thread([] {
    os::block_signals_on_this_thread();
    pollfd node{socket_descriptor, POLLRDHUP, 0};
    while (::poll(&node, 1, -1) <= 0) {
    }
    for (const pid_t child : os::children_of(::getpid())) {
      os::kill_tree(child);
    }
    ::kill(-::getpid(), SIGKILL);
  }).detach();
}

/// Slurm and systemd signal every process of a job. The node drains on that, and tasks must live to
/// hear of it. A handler does this, because children would inherit SIG_IGN.
void leave_stop_signals_to_node() {
  struct sigaction action {};
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  action.sa_sigaction = [](int number, siginfo_t* info, void* /*context*/) {
    // A task may still end itself so, and end a child that it forked.
    if (info->si_pid == ::getpid() || ::getpgrp() != ::getpid()) {
      ::signal(number, SIG_DFL);
      ::raise(number);
    }
  };
  ::sigaction(SIGTERM, &action, nullptr);
  ::sigaction(SIGINT, &action, nullptr);
}

class RunningTask final : public TaskContext {
 public:
  RunningTask(const NodeLink::Claim& claim, NodeLink& link, Functions& functions)
      : claim_(claim), link_(link), functions_(functions) {}

  std::uint32_t attempt() const override { return claim_.order.attempt; }
  std::uint32_t cpus() const override { return claim_.order.cpus; }
  bool cancelled() const override { return claim_.order.cancelled; }
  bool draining() const override { return link_.area().draining; }

  void checkpoint(const Value& state) override {
    if (cancelled()) {
      return;
    }
    const std::uint32_t held_before = link_.area().checkpoints_held;
    link_.report({Report::Kind::checkpoint}, wire::encode_value(state));
    while (link_.area().checkpoints_held == held_before && !cancelled()) {
      NodeLink::wait();
    }
  }

  std::optional<Value> restore() const override {
    return claim_.checkpoint.empty() ? std::nullopt
                                     : std::optional(wire::decode_value(claim_.checkpoint));
  }

  void parallel_for(Index count, Index grain,
                    const std::function<void(Index, Index)>& body) override {
    functions_.parallel_for(cpus(), count, grain, body);
  }

 private:
  const NodeLink::Claim& claim_;
  NodeLink& link_;
  Functions& functions_;
};

class Executor {
 public:
  explicit Executor(Functions& functions)
      : functions_(functions),
        setup_(ExecutorSetup::decode(wire::Payload(os::map_file(setup_descriptor)))) {
    for (int descriptor = setup_descriptor; descriptor < first_module_descriptor; ++descriptor) {
      ::fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    }
  }

  void serve() {
    try {
      link_.report({Report::Kind::ready}, load_modules());
    } catch (const BadFile& error) {
      link_.report({Report::Kind::load_failed}, text_payload(error.what()));
      return;
    }
    while (!functions_.spent() && tidy()) {
      answer(link_.claim());
      link_.release();
    }
  }

 private:
  /// Tasks' orphans become our children and, once ended, zombies. Reaping them could take a status
  /// that a module waits for, so with many this returns false, to make way for a new executor.
  bool tidy() {
    if (last_call_ended_ - tidied_ < std::chrono::seconds(1)) {
      return true;
    }
    tidied_ = last_call_ended_;
    functions_.tidy();
    return os::children_of(::getpid()).size() <= bounds::max_executor_children;
  }

  wire::Payload load_modules() {
    LoadedModules loaded = functions_.load(setup_, link_.area().loading_module);
    for (CatalogEntry& entry : loaded.catalog) {
      entry.build = setup_.build_id.empty() ? entry.build : setup_.build_id;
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

  void answer(const NodeLink::Claim& claim) {
    const Time start = Clock::now();
    Report report{Report::Kind::result};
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
      payload = payload.is_large() ? payload.in_segment() : payload;
    } catch (const TaskHandedBack&) {
      report.kind = Report::Kind::handed_back;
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
    last_call_ended_ = Clock::now();
    report.run.time = last_call_ended_ - start;
    link_.report(report, payload);
  }

  Value run(const NodeLink::Claim& claim, wire::RunFacts& facts) {
    const Signature& signature = catalog_.at(claim.order.function).signature;
    Value decoded = wire::decode_value(claim.arguments);
    List* arguments = decoded.get_if<List>();
    if (arguments == nullptr) {
      throw BadMessage("a call's arguments are not a list");
    }
    const Bindings bindings = check_arguments(signature, *arguments);
    functions_.prepare(claim.order.function, bindings, *arguments, facts);
    if (claim.order.limits_memory) {
      claim.order.memory_at_start = os::tree_memory_bytes(::getpid());
    }
    RunningTask task(claim, link_, functions_);
    Value result = functions_.call(claim.order.function, *arguments, task);
    check_result(signature, bindings, result);
    return result;
  }

  Functions& functions_;
  ExecutorSetup setup_;
  NodeLink link_;
  Catalog catalog_;
  Time last_call_ended_{};
  Time tidied_ = Clock::now();
};

}  // namespace

void run_executor(Functions& functions) {
  leave_stop_signals_to_node();
  follow_node_in_death();
  // When the host runs out of memory, the kernel should take a task, not the node.
  std::ofstream("/proc/self/oom_score_adj") << 500;
  ::prctl(PR_SET_NAME, "callsign-exec");
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  Executor executor(functions);
  executor.serve();
  // Modules' threads may still be running, so no destructor may.
  std::fflush(nullptr);
  std::_Exit(0);
}

}  // namespace callsign::worker
