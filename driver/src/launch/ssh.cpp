#include "launch/ssh.hpp"

#include "directory/launch_report.hpp"
#include "launch/hosts.hpp"
#include "launch/login.hpp"
#include "launch/roll_call.hpp"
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

/// The remote shell, whichever it is, gets nothing to parse: the script comes on standard input.
const Words remote_bash{"bash", "-l", "-s"};

/// The commands for one host.
struct Recipe {
  Words ssh;  ///< Ends with the host.
  std::string script{};
  /// Where the bundle is unpacked, if there is one.
  std::string synced{};

  Words unpack_command() const { return by_ssh(ssh, Bundle::unpack_command(synced)); }
};

Recipe recipe_for(const Plan& plan, const Ssh& ssh, const std::string& host) {
  // Of an option that is given twice ssh takes the first, so the user's stand.
  Recipe recipe{split_words(ssh.command) + Words{"-T", "-o", "BatchMode=yes", "-o",
                                                 "ConnectTimeout=15", "-o",
                                                 "ServerAliveInterval=15", host}};
  std::string enter = fmt::format("cd {} 2>/dev/null\n", shell_quoted(fs::current_path()));
  if (plan.delivery) {
    recipe.synced = plan.delivery->folder.path_by_ssh(host);
    enter = enter_copy(*plan.delivery, "~/" + recipe.synced);
  }
  // Only its log goes there.
  const std::string home =
      plan.is_private ? "private" : (plan.directory.path() / "").parent_path().filename();
  const Words arguments = worker_arguments(plan, "remote") + resource_flags(plan.workers) +
                          script_arguments_flag(plan.workers, "-") + Words{"--cluster=" + home};
  // bash reads the braces whole before it runs them, so what follows is left for the worker.
  recipe.script = "{\n" + enter + worker_script(plan.where, arguments) + "exit\n}\n";
  if (!plan.workers.script_arguments.empty()) {
    recipe.script += plan.workers.script_arguments + "\n";
  }
  return recipe;
}

std::vector<Recipe> recipes_for(const Plan& plan, const Ssh& ssh) {
  if (plan.workers.workers != 1 || split_words(ssh.command).empty()) {
    throw BadOption("SSH needs a command, and starts one worker on each host");
  }
  std::vector<Recipe> recipes;
  for (const std::string& host : expand_hosts(ssh.hosts)) {
    recipes.push_back(recipe_for(plan, ssh, host));
  }
  return recipes;
}

/// One host's worker, from the copy of its code until it is kept. Dropping this before then stops
/// it.
struct Start {
  Recipe recipe;
  /// Null once the host has it.
  const Bundle* bundle;
  std::optional<Login> login{};
  std::optional<WorkerRecord> record{};
  ErrorKind kind = ErrorKind::unreachable;
  std::string problem{};

  const std::string& host() const { return recipe.ssh.back(); }
  Conversation* talk() { return login ? login->talk() : nullptr; }

  /// Returns true once it has a record or a problem.
  bool advance(const transport::ClusterKey& key, Time deadline) {
    try {
      if (Clock::now() > deadline) {
        throw Unreachable("it was not ready in time; --timeout sets that limit");
      }
      Login& present = login               ? *login
                       : bundle != nullptr ? login.emplace(recipe.unpack_command(), *bundle)
                                           : login.emplace(by_ssh(recipe.ssh, remote_bash),
                                                           recipe.script + key.text());
      const std::optional<os::ExitStatus> status = present.listen();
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

/// Completes the records of the workers that answer, and takes the others' away.
void call_roll(const Plan& plan, const Ssh& ssh, std::list<Start>& starts) {
  std::vector<WorkerRecord> records;
  for (Start& start : starts) {
    if (start.record) {
      WorkerRecord& record = *start.record;
      record.ssh = start.recipe.ssh;
      record.tunnel = ssh.tunnel;
      record.synced = start.recipe.synced;
      // Behind NAT, a host doesn't know the name that it is reached by.
      const transport::Address named{start.host().substr(start.host().find('@') + 1),
                                     transport::Address::parse(record.address).port};
      if (!record.alternatives.empty() && named.text() != record.address &&
          std::count(record.alternatives.begin(), record.alternatives.end(), named.text()) == 0) {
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

Words describe_ssh_launch(const Plan& plan, const Ssh& ssh) {
  Words lines;
  for (const Recipe& recipe : recipes_for(plan, ssh)) {
    if (plan.delivery) {
      lines.push_back(describe_delivery(*plan.delivery->bundle, recipe.unpack_command()));
    }
    lines.push_back(
        with_input(by_ssh(recipe.ssh, remote_bash), recipe.script + "(the cluster's key)\n"));
  }
  return lines;
}

std::vector<WorkerRecord> launch_by_ssh(const Plan& plan, const Ssh& ssh, Time deadline,
                                        const Say& say) {
  const Bundle* bundle = plan.delivery ? plan.delivery->bundle.get() : nullptr;
  if (bundle != nullptr) {
    say(bundle->describe("~/.callsign-code on each host"));
  }
  std::list<Start> starts;
  for (Recipe& recipe : recipes_for(plan, ssh)) {
    starts.push_back({std::move(recipe), bundle});
  }
  const transport::ClusterKey key = plan.directory.key();
  in_parallel(starts, [&](Start& start) { return start.advance(key, deadline); });
  call_roll(plan, ssh, starts);

  Words problems;
  std::optional<ErrorKind> kind;
  for (const Start& start : starts) {
    if (!start.record) {
      problems.push_back(fmt::format("  {}: {}", start.host(), start.problem));
      kind = kind.value_or(start.kind) == start.kind ? start.kind : ErrorKind::unreachable;
    }
  }
  const bool keeps = problems.empty() || (ssh.keep_partial && problems.size() < starts.size());
  std::vector<WorkerRecord> kept;
  for (Start& start : starts) {
    if (keeps && start.record) {
      plan.directory.publish(kept.emplace_back(*start.record));
      start.talk()->send("keep\n");
    } else if (start.talk() != nullptr) {
      start.talk()->hang_up();
    }
  }
  // Each session ends once its worker has left it, or has stopped.
  const Time farewell = Clock::now() + farewell_time;
  in_parallel(starts, [&](Start& start) {
    Conversation* talk = start.talk();
    return talk == nullptr || !talk->line_after(report_mark) || talk->listen() ||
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
      if (!login.listen() && Clock::now() < deadline) {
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
