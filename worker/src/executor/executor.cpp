#include "executor/executor.hpp"

#include "executor/arenas.hpp"
#include "executor/node_link.hpp"
#include "jit/kernels.hpp"
#include "os/file.hpp"
#include "os/host.hpp"
#include "os/process_table.hpp"
#include "os/signals.hpp"
#include "text/digest.hpp"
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

int library_descriptor(std::size_t module) {
  return first_module_descriptor + 2 * static_cast<int>(module);
}
int source_descriptor(std::size_t module) { return library_descriptor(module) + 1; }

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
  RunningTask(const NodeLink::Claim& claim, NodeLink& link, Arenas& arenas)
      : claim_(claim), link_(link), arenas_(arenas) {}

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
    arenas_.parallel_for(cpus(), count, grain, body);
  }

 private:
  const NodeLink::Claim& claim_;
  NodeLink& link_;
  Arenas& arenas_;
};

class Executor {
 public:
  Executor()
      : setup_(ExecutorSetup::decode(wire::Payload(os::map_file(setup_descriptor)))),
        kernels_(setup_, host_),
        arenas_(setup_.cpus) {
    for (int descriptor = setup_descriptor; descriptor < library_descriptor(setup_.modules.size());
         ++descriptor) {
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
    while (!kernels_.full() && !has_too_many_children()) {
      answer(link_.claim());
      link_.release();
    }
  }

 private:
  /// Tasks' orphans become our children and, once ended, zombies. Reaping them could take a status
  /// that a module waits for, so an executor with many makes way for a new one.
  bool has_too_many_children() {
    if (last_call_ended_ - children_counted_ < std::chrono::seconds(1)) {
      return false;
    }
    children_counted_ = last_call_ended_;
    return os::children_of(::getpid()).size() > bounds::max_executor_children;
  }

  wire::Payload load_modules() {
    for (std::size_t module = 0; module < setup_.modules.size(); ++module) {
      link_.area().loading_module = static_cast<std::uint32_t>(module);
      try {
        functions_.add(setup_.modules[module].origin, open_library(module));
      } catch (const BadFile& error) {
        throw BadFile(fmt::format("cannot load the module {}: {}",
                                  setup_.modules[module].origin.path, error.what()));
      }
    }
    const Catalog catalog = functions_.catalog();
    for (std::uint32_t index = 0; index < catalog.size(); ++index) {
      if (catalog[index].is_kernel) {
        kernels_.add(functions_.at(index), source_descriptor(functions_.at(index).module));
      }
    }
    wire::Payload encoded = encode_catalog(catalog);
    if (!setup_.catalog_digest.empty() &&
        setup_.catalog_digest != digest({os::as_text(encoded.contiguous().bytes())})) {
      throw BadFile(
          "the modules now register other functions than they did when the worker started");
    }
    return encoded;
  }

  std::vector<Declaration> open_library(std::size_t index) {
    const ExecutorSetup::Module& module = setup_.modules[index];
    try {
      return host_.load(os::path_of(library_descriptor(index)));
    } catch (const BadFile& error) {
      // A copy in memory can't find libraries by $ORIGIN. The file can, and will do while it is
      // unchanged.
      const bool lacks_library = std::string_view(error.what()).find("cannot open shared object") !=
                                 std::string_view::npos;
      if (!lacks_library || module.origin.has_source ||
          digest({os::read_file(module.absolute_path, SIZE_MAX - 1)}) != module.content_digest) {
        throw;
      }
      return host_.load(module.absolute_path);
    }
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
      return functions_.at(claim.order.function).signature.name + " on " + os::host_name();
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
    const FunctionTable::Entry& entry = functions_.at(claim.order.function);
    Value decoded = wire::decode_value(claim.arguments);
    List* arguments = decoded.get_if<List>();
    if (arguments == nullptr) {
      throw BadMessage("a call's arguments are not a list");
    }
    const Bindings bindings = check_arguments(entry.signature, *arguments);
    const abi::Function& plain = entry.declaration.function;
    const abi::Function& function =
        plain.invoke != nullptr ? plain : kernels_.variant_for(entry, bindings, *arguments, facts);
    if (claim.order.limits_memory) {
      claim.order.memory_at_start = os::tree_memory_bytes(::getpid());
    }
    RunningTask task(claim, link_, arenas_);
    Value result = host_.call(function, *arguments, task);
    check_result(entry.signature, bindings, result);
    return result;
  }

  ExecutorSetup setup_;
  NodeLink link_;
  ModuleHost host_;
  FunctionTable functions_;
  Kernels kernels_;
  Arenas arenas_;
  Time last_call_ended_{};
  Time children_counted_ = Clock::now();
};

}  // namespace

void run_executor() {
  leave_stop_signals_to_node();
  follow_node_in_death();
  // When the host runs out of memory, the kernel should take a task, not the node.
  std::ofstream("/proc/self/oom_score_adj") << 500;
  ::prctl(PR_SET_NAME, "callsign-exec");
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  Executor executor;
  executor.serve();
  // Modules' threads may still be running, so no destructor may.
  std::fflush(nullptr);
  std::_Exit(0);
}

}  // namespace callsign::worker
