#include "launch/ssh.hpp"

#include "directory/launch_report.hpp"
#include "launch/conversation.hpp"
#include "launch/hosts.hpp"
#include "launch/roll_call.hpp"
#include "text/digest.hpp"
#include "text/wording.hpp"
#include "transport/address.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <list>

namespace callsign::driver {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_at_once = 32;
constexpr int most_tries = 6;
constexpr std::chrono::seconds farewell_time{30};
constexpr std::string_view gone_mark = "callsign-worker-is-gone";

/// The remote shell, whichever it is, gets nothing to parse: the script comes on standard input.
const Words remote_bash{"bash", "-l", "-s"};

/// Calls `step` on each item until it returns true, and on only so many at a time.
template <class Items, class Step>
void in_parallel(Items& items, const Step& step) {
  std::list<decltype(&*items.begin())> active;
  for (auto next = items.begin(); next != items.end() || !active.empty(); pause_briefly()) {
    for (; next != items.end() && active.size() < most_at_once; ++next) {
      active.push_back(&*next);
    }
    active.remove_if([&](auto* item) { return step(*item); });
  }
}

/// A server, such as a jump host, drops some logins when more than 10 come at once.
bool was_turned_away(const std::string& words) {
  return words.find("kex_exchange_identification") != std::string::npos &&
         words.find("open failed") == std::string::npos;
}

/// The commands for one host.
struct Recipe {
  Words ssh;  ///< Ends with the host.
  Words rsync;
  std::string script;
  /// Where rsync puts its copy, if there is one.
  std::string synced{};
};

/// Where a module is, seen from the copy of `folder`.
std::string within(const fs::path& folder, const std::string& module) {
  const fs::path relative = fs::weakly_canonical(fs::absolute(module)).lexically_relative(folder);
  std::error_code ignored;
  return fs::exists(module, ignored) && *relative.begin() != ".." ? relative.string() : module;
}

/// rsync splits its -e at spaces, and knows quotes but no escapes.
std::string for_rsync(const Words& ssh) {
  Words quoted;
  for (const std::string& word : ssh) {
    std::string& text = quoted.emplace_back('"' + doubling('"', word) + '"');
    if (word.find_first_of(" '\"") == std::string::npos) {
      text = word;
    }
  }
  return join(quoted, " ");
}

struct Copy {
  /// From the remote home.
  std::string path;
  Words rsync;
};

/// rsync's flags for leaving out the clusters' directories, which hold keys.
Words exclude_keys(const fs::path& folder, const ClusterDirectory& directory) {
  Words flags;
  for (const fs::path& keys : {directory.path(), ClusterDirectory("any").path().parent_path()}) {
    const fs::path inside = fs::weakly_canonical(keys).lexically_relative(folder);
    if (*inside.begin() != "..") {
      // Of the same folder only the key is left out. A ? stands for any letter that rsync reads.
      std::string pattern = inside == "." ? "key" : inside.string();
      std::replace_if(
          pattern.begin(), pattern.end(),
          [](char letter) { return letter == '*' || letter == '[' || letter == '\\'; }, '?');
      flags.push_back("--exclude=/" + pattern);
    }
  }
  return flags;
}

Copy copy_for(const Words& ssh, const std::string& source, const ClusterDirectory& directory) {
  if (std::error_code ignored; !fs::is_directory(source, ignored)) {
    throw BadFile(fmt::format("cannot sync {}: it is not a folder", source));
  }
  const std::string& host = ssh.back();
  const fs::path folder = fs::canonical(source);
  // One for each host, since hosts may share a home.
  const std::string path = ".callsign-code/" + digest({host, folder.native()}).substr(0, 12);
  const std::size_t user_end = host.find('@') + 1;
  const std::string target = host.find(':') == std::string::npos
                                 ? host
                                 : host.substr(0, user_end) + "[" + host.substr(user_end) + "]";
  // Nothing is deleted there: it is the tasks' working folder too.
  return {path, Words{"rsync", "--recursive", "--copy-links", "--executability", "--checksum",
                      "--exclude=.git", "--exclude=__pycache__", "--exclude=.callsign-code"} +
                    exclude_keys(folder, directory) +
                    Words{"--rsh=" + for_rsync({ssh.begin(), ssh.end() - 1}),
                          "--rsync-path=mkdir -p -m 700 .callsign-code && rsync", folder / "",
                          target + ":" + path}};
}

Recipe recipe_for(Plan plan, const Ssh& ssh, const std::string& host) {
  // Of an option that is given twice ssh takes the first, so the user's stand.
  const Words client =
      split_words(ssh.command) +
      Words{"-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=15", "-o", "ServerAliveInterval=15"};
  Recipe recipe{client + Words{host}, {}, ""};
  std::string enter = fmt::format("cd {} 2>/dev/null\n", shell_quoted(fs::current_path()));
  if (!ssh.sync.empty()) {
    const Copy copy = copy_for(recipe.ssh, ssh.sync, plan.directory);
    recipe.rsync = copy.rsync;
    recipe.synced = copy.path;
    enter = fmt::format("cd ~/{} || exit\n", copy.path);
    for (std::string& module : plan.workers.modules) {
      module = within(fs::canonical(ssh.sync), module);
    }
    if (std::string& folder = plan.workers.program_directory; !folder.empty()) {
      folder = within(fs::canonical(ssh.sync), folder);
    }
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
  std::optional<Conversation> talk{};
  std::optional<WorkerRecord> record{};
  ErrorKind kind = ErrorKind::unreachable;
  std::string problem{};
  int tries = 0;
  Time next_try{};

  const std::string& host() const { return recipe.ssh.back(); }

  /// Returns true once it has a record or a problem.
  bool advance(const transport::ClusterKey& key, Time deadline) {
    try {
      if (Clock::now() > deadline) {
        throw Unreachable("it was not ready in time; --timeout sets that limit");
      }
      if (Clock::now() < next_try) {
        return false;
      }
      if (!talk) {
        talk.emplace(recipe.rsync.empty() ? recipe.ssh + remote_bash : recipe.rsync);
        talk->send(recipe.rsync.empty() ? recipe.script + key.text() : "");
      }
      const std::optional<os::ExitStatus> status = talk->listen();
      if (const std::optional<std::string> report = talk->line_after(report_mark)) {
        record = read_launch_report(*report);
      } else if (status && was_turned_away(talk->errors()) && ++tries < most_tries) {
        next_try = Clock::now() + std::chrono::milliseconds(500 * tries);
        talk.reset();
      } else if (status && (recipe.rsync.empty() || !status->succeeded())) {
        throw Unreachable((recipe.rsync.empty() ? "ssh " : "rsync ") + status->describe());
      } else if (status) {
        recipe.rsync.clear();
        talk.reset();
      }
    } catch (const Error& error) {
      kind = error.kind();
      problem = error.what() + indented_tail(talk ? talk->errors() : "");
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
  for (int tries = 0; tries < most_tries && !records.empty(); ++tries) {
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
    if (!recipe.rsync.empty()) {
      lines.push_back(shell_line(recipe.rsync));
    }
    lines.push_back(with_input(recipe.ssh + remote_bash, recipe.script + "(the cluster's key)\n"));
  }
  return lines;
}

std::vector<WorkerRecord> launch_by_ssh(const Plan& plan, const Ssh& ssh, Time deadline,
                                        const Say& say) {
  std::list<Start> starts;
  for (Recipe& recipe : recipes_for(plan, ssh)) {
    starts.push_back({std::move(recipe)});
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
      start.talk->send("keep\n");
    } else if (start.talk) {
      start.talk->hang_up();
    }
  }
  // Each session ends once its worker has left it, or has stopped.
  const Time farewell = Clock::now() + farewell_time;
  in_parallel(starts, [&](Start& start) {
    return !start.talk || !start.talk->line_after(report_mark) || start.talk->listen() ||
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

void sync_again(const ClusterDirectory& directory, const std::string& folder) {
  std::map<Words, std::optional<Conversation>> copies;
  for (const WorkerRecord& worker : directory.records()) {
    if (!worker.synced.empty() && copy_for(worker.ssh, folder, directory).path == worker.synced) {
      copies[copy_for(worker.ssh, folder, directory).rsync];
    }
  }
  if (copies.empty()) {
    throw BadOption(fmt::format("no worker was started with --sync {}", folder));
  }
  std::string problems;
  in_parallel(copies, [&](auto& copy) {
    Conversation& rsync = copy.second ? *copy.second : copy.second.emplace(copy.first);
    const std::optional<os::ExitStatus> status = rsync.listen();
    if (status && !status->succeeded()) {
      problems += fmt::format("\n  {}:{}", copy.first.back(), indented_tail(rsync.errors()));
    }
    return status.has_value();
  });
  if (!problems.empty()) {
    throw Unreachable("no worker has reloaded, since the folder can't be copied to:" + problems);
  }
}

Words confirm_gone(const std::vector<WorkerRecord>& workers, bool kill) {
  Words answers(workers.size());
  std::map<const WorkerRecord*, std::pair<Conversation, Time>> talks;
  in_parallel(workers, [&](const WorkerRecord& worker) {
    std::string& answer = answers[static_cast<std::size_t>(&worker - workers.data())];
    try {
      if (!talks.contains(&worker)) {
        talks
            .emplace(&worker, std::pair(Conversation(worker.ssh + Words{"bash", "-s"}),
                                        Clock::now() + farewell_time))
            .first->second.first.send(check_script(worker, kill));
      }
    } catch (const Unreachable& error) {
      answer = error.what();
      return true;
    }
    auto& [talk, deadline] = talks.at(&worker);
    if (!talk.listen() && Clock::now() < deadline) {
      return false;
    }
    answer = talk.line_after(gone_mark)
                 ? ""
                 : "by SSH to " + worker.ssh.back() + ":" + indented_tail(talk.errors());
    talks.erase(&worker);
    return true;
  });
  return answers;
}

}  // namespace callsign::driver
