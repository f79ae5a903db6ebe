#include "ssh.hpp"

#include "directory/launch_report.hpp"
#include "hosts.hpp"
#include "login.hpp"
#include "probe_workers.hpp"
#include "text/wording.hpp"
#include "transport/address.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <list>

namespace callsign::driver {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds farewell_time{30};
constexpr std::string_view gone_mark = "callsign-worker-is-gone";

/// The script is sent on standard input, so the remote login shell has nothing to parse.
const Words remote_bash{"bash", "-l", "-s"};

/// The commands for one host.
struct HostCommands {
  Words ssh;  ///< Ends with the host.
  std::string script{};
  /// Where the bundle is unpacked, if there is one.
  std::string synced{};

  Words unpack_command() const { return by_ssh(ssh, Bundle::unpack_command(synced)); }
};

HostCommands commands_for_host(const Plan& plan, const Ssh& ssh, const std::string& host) {
  // ssh takes the first value of a repeated option, so the user's options win.
  HostCommands commands{split_words(ssh.command) + Words{"-T", "-o", "BatchMode=yes", "-o",
                                                         "ConnectTimeout=15", "-o",
                                                         "ServerAliveInterval=15", host}};
  std::string enter = fmt::format("cd {} 2>/dev/null\n", shell_quoted(fs::current_path()));
  if (plan.delivery) {
    commands.synced = plan.delivery->folder.path_by_ssh(host);
    enter = enter_copy(*plan.delivery, "~/" + commands.synced);
  }
  // The worker uses this cluster directory only for its log.
  const std::string home =
      plan.is_private ? "private" : (plan.directory.path() / "").parent_path().filename();
  const Words arguments = worker_arguments(plan, "remote") + resource_flags(plan.workers) +
                          script_arguments_flag(plan.workers, "-") + Words{"--cluster=" + home};
  // bash reads the whole { } block before running it, so the worker gets the rest of the input.
  commands.script = "{\n" + enter + worker_script(plan.where, arguments) + "exit\n}\n";
  if (!plan.workers.script_arguments.empty()) {
    commands.script += plan.workers.script_arguments + "\n";
  }
  return commands;
}

std::vector<HostCommands> commands_for_hosts(const Plan& plan, const Ssh& ssh) {
  if (plan.workers.workers != 1 || split_words(ssh.command).empty()) {
    throw BadOption("SSH needs a command, and starts one worker on each host");
  }
  std::vector<HostCommands> hosts;
  for (const std::string& host : expand_hosts(ssh.hosts)) {
    hosts.push_back(commands_for_host(plan, ssh, host));
  }
  return hosts;
}

/// The launch of one host's worker, from copying its code until it is told to keep running.
/// Destroying this before then stops the worker.
struct Start {
  HostCommands commands;
  /// The bundle still to send. Null once the host has it.
  const Bundle* bundle;
  std::optional<Login> login{};
  std::optional<WorkerRecord> record{};
  ErrorKind kind = ErrorKind::unreachable;
  std::string problem{};

  const std::string& host() const { return commands.ssh.back(); }
  Subprocess* process() { return login ? login->process() : nullptr; }

  /// Returns true once it has a record or a problem.
  bool advance(const transport::ClusterKey& key, Time deadline) {
    try {
      if (Clock::now() > deadline) {
        throw Unreachable("it was not ready in time; --timeout sets that limit");
      }
      Login& present = login               ? *login
                       : bundle != nullptr ? login.emplace(commands.unpack_command(), *bundle)
                                           : login.emplace(by_ssh(commands.ssh, remote_bash),
                                                           commands.script + key.text());
      const std::optional<os::ExitStatus> status = present.poll();
      if (const std::optional<std::string> report = present.line_after(report_mark)) {
        record = read_launch_report(*report);
      } else if (status && (bundle == nullptr || !status->succeeded())) {
        throw Unreachable("ssh " + status->describe() +
                          (bundle != nullptr ? " as it sent the code" : ""));
      } else if (status) {
        bundle = nullptr;
        login.reset();
      }
    } catch (const Error& error) {
      kind = error.kind();
      problem = error.what() + (login ? login->errors() : "");
    }
    return record || !problem.empty();
  }
};

/// Probes the started workers. Completes the records of reachable ones, and drops the others.
void probe_started(const Plan& plan, const Ssh& ssh, std::list<Start>& starts) {
  std::vector<WorkerRecord> records;
  for (Start& start : starts) {
    if (start.record) {
      WorkerRecord& record = *start.record;
      record.ssh = start.commands.ssh;
      record.tunnel = ssh.tunnel;
      record.synced = start.commands.synced;
      // Add the name that SSH used: behind NAT, a host doesn't know the name that reaches it.
      const transport::Address named{start.host().substr(start.host().find('@') + 1),
                                     transport::Address::parse(record.address).port};
      if (!record.alternatives.empty() && named.text() != record.address &&
          std::ranges::count(record.alternatives, named.text()) == 0) {
        record.alternatives.push_back(named.text());
      }
      records.push_back(record);
    }
  }
  std::map<std::string, std::string> silent;
  for (int tries = 0; tries < most_login_tries && !records.empty(); ++tries) {
    pause_briefly(std::chrono::milliseconds(400 * tries));
    for (const WorkerRecord& record : records) {
      silent.erase(record.id);
    }
    silent.merge(find_silent(plan.directory.key(), records));
    std::erase_if(records, [&](const WorkerRecord& record) {
      return !silent.contains(record.id) || !was_turned_away(silent.at(record.id));
    });
  }
  for (Start& start : starts) {
    if (start.record && silent.contains(start.record->id)) {
      start.problem =
          fmt::format("it has started, but can't be reached: {}{}", silent.at(start.record->id),
                      ssh.tunnel ? "" : "; behind a firewall, try --tunnel");
      start.record.reset();
    }
  }
}

std::string check_script(const WorkerRecord& worker, bool kill) {
  return fmt::format(
      "{{\n"
      "runs() {{ set -- $(sed 's/.*) //' /proc/{0}/stat 2>/dev/null); [ \"$1\" != Z ] && "
      "[ \"$(cat /proc/sys/kernel/random/boot_id)/${{20}}\" = {1} ]; }}\n"
      "{2}"
      "if runs; then echo it still runs >&2; else echo {3}; fi\n"
      "exit\n"
      "}}\n",
      worker.pid, shell_quoted(worker.process_identity),
      kill ? fmt::format("runs && kill -KILL {}\n"
                         "for try in {{1..50}}; do runs && sleep 0.1; done\n",
                         worker.pid)
           : "",
      gone_mark);
}

}  // namespace

Words SshLauncher::describe(const Plan& plan) const {
  Words lines;
  for (const HostCommands& commands : commands_for_hosts(plan, ssh_)) {
    if (plan.delivery) {
      lines.push_back(describe_delivery(*plan.delivery->bundle, commands.unpack_command()));
    }
    lines.push_back(
        with_input(by_ssh(commands.ssh, remote_bash), commands.script + "(the cluster's key)\n"));
  }
  return lines;
}

std::vector<WorkerRecord> SshLauncher::launch(const Plan& plan, Time deadline,
                                              const Say& say) const {
  const Bundle* bundle = plan.delivery ? plan.delivery->bundle.get() : nullptr;
  if (bundle != nullptr) {
    say(bundle->describe("~/.callsign-code on each host"));
  }
  std::list<Start> starts;
  for (HostCommands& commands : commands_for_hosts(plan, ssh_)) {
    starts.push_back({std::move(commands), bundle});
  }
  const transport::ClusterKey key = plan.directory.key();
  in_parallel(starts, [&](Start& start) { return start.advance(key, deadline); });
  probe_started(plan, ssh_, starts);

  Words problems;
  std::optional<ErrorKind> kind;
  for (const Start& start : starts) {
    if (!start.record) {
      problems.push_back(fmt::format("  {}: {}", start.host(), start.problem));
      kind = kind.value_or(start.kind) == start.kind ? start.kind : ErrorKind::unreachable;
    }
  }
  const bool keeps = problems.empty() || (ssh_.keep_partial && problems.size() < starts.size());
  std::vector<WorkerRecord> kept;
  for (Start& start : starts) {
    if (keeps && start.record) {
      plan.directory.publish(kept.emplace_back(*start.record));
      start.process()->send("keep\n");
    } else if (start.process() != nullptr) {
      start.process()->close_input();
    }
  }
  // Each SSH session ends once its worker has detached from it or stopped.
  const Time farewell = Clock::now() + farewell_time;
  in_parallel(starts, [&](Start& start) {
    Subprocess* process = start.process();
    return process == nullptr || !process->line_after(report_mark) || process->poll() ||
           Clock::now() > farewell;
  });
  const std::string failures = fmt::format(
      "{} of {} did not start{}:\n{}", problems.size(), counted(starts.size(), "worker"),
      keeps || problems.size() == starts.size()
          ? ""
          : ", so the others are stopped (--keep-partial keeps them)",
      join(problems, "\n"));
  if (!keeps) {
    detail::raise(*kind, failures);
  }
  if (!problems.empty()) {
    say(failures);
  }
  return kept;
}

Words confirm_gone(const std::vector<WorkerRecord>& workers, bool kill) {
  Words answers(workers.size());
  std::map<const WorkerRecord*, std::pair<Login, Time>> logins;
  in_parallel(workers, [&](const WorkerRecord& worker) {
    std::string& answer = answers[static_cast<std::size_t>(&worker - workers.data())];
    auto& [login, deadline] =
        logins
            .try_emplace(&worker,
                         Login(by_ssh(worker.ssh, {"bash", "-s"}), check_script(worker, kill)),
                         Clock::now() + farewell_time)
            .first->second;
    try {
      if (!login.poll() && Clock::now() < deadline) {
        return false;
      }
      answer = login.line_after(gone_mark)
                   ? ""
                   : "by SSH to " + worker.ssh.back() + ":" + login.errors();
    } catch (const Unreachable& error) {
      answer = error.what();
    }
    logins.erase(&worker);
    return true;
  });
  return answers;
}

}  // namespace callsign::driver
