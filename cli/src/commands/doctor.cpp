#include "commands/commands.hpp"
#include "commands/target.hpp"
#include "directory/pool_files.hpp"
#include "release.hpp"
#include "terminal/table.hpp"
#include "text/json.hpp"
#include "text/wording.hpp"
#include "watch/survey.hpp"

#include <fmt/core.h>

namespace callsign::cli {
namespace {

/// Maps each finding to the workers that it applies to.
using Groups = std::map<std::string, Words>;

std::string some_of(const Words& workers) { return abridge(join(workers), 80); }

Words lines_of(const Groups& groups) {
  Words lines;
  for (const auto& [text, workers] : groups) {
    lines.push_back(fmt::format("{}: {}", some_of(workers), text));
  }
  return lines;
}

class DoctorCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe(
        "Check a cluster's key, and its workers' addresses, versions, compilers, caches and "
        "builds.",
        "callsign doctor --cluster lab");
    target_.declare_running(flags);
    flags.flag("--json", json_, "Print JSON");
  }

  int run() override {
    try {
      const std::unique_ptr<driver::Observer> observer = observe(target_);
      observer->require_worker_or_pool();
      // A worker that is slow to answer is not yet at fault.
      observer->meet_workers(std::chrono::seconds(30));
      check_workers(observer->workers());
      check_health(observer->health());
      check_builds(observer->functions());
    } catch (const Unreachable& error) {
      add("workers", {error.what()}, "", how_to_reach);
    } catch (const Unauthorized& error) {
      add("key", {error.what()}, "", how_to_match_keys);
    } catch (const BadFile& error) {
      add("key", {error.what()}, "", "");
    }
    if (json_) {
      print_line(to_json(findings_));
    }
    return all_is_well_ ? exit_success : exit_failed;
  }

 private:
  static constexpr const char* how_to_reach =
      "read logs/ in the cluster's directory, on the worker's host. If a worker runs, open its "
      "port (--listen chooses it), or use --tunnel. `callsign down` clears what has died.";
  static constexpr const char* how_to_match_keys =
      "copy one key file to every host, with mode 600, and restart the workers that had another.";

  void add(const char* check, const Words& problems, const std::string& otherwise,
           const std::string& fix) {
    const bool is_well = problems.empty();
    all_is_well_ = all_is_well_ && is_well;
    const std::string detail = is_well ? otherwise : join(problems, "\n");
    findings_.emplace_back(
        Dict{{"check", check}, {"ok", is_well}, {"detail", detail}, {"fix", is_well ? "" : fix}});
    if (!json_) {
      print_line(is_well ? fmt::format("ok       {}: {}", check, detail)
                         : fmt::format("PROBLEM  {}:\n  {}{}", check, join(problems, "\n  "),
                                       fix.empty() ? "" : "\n  to fix it, " + fix));
    }
  }

  void check_workers(const std::vector<WorkerInfo>& workers) {
    Groups wrong_keys;
    Groups absent;
    for (const WorkerInfo& worker : workers) {
      if (!worker.problem.empty()) {
        (worker.problem.find("another key") != std::string::npos ? wrong_keys
                                                                 : absent)[worker.problem]
            .push_back(worker.address);
      }
    }
    Words problems = lines_of(absent);
    if (const std::optional<ClusterDirectory> directory = target_.directory()) {
      directory->records(&problems);
      problems.push_back(PoolFiles(*directory).problem());
      std::erase(problems, "");
    }
    add("key", lines_of(wrong_keys), "it is private, and no worker has another", how_to_match_keys);
    add("workers", problems, "every one is reachable", how_to_reach);
  }

  void check_health(const std::map<std::string, wire::Health>& workers) {
    Groups releases;
    Groups compilers;
    Groups problems;
    Groups edits;
    for (const auto& [id, health] : workers) {
      releases[health.version].push_back(id);
      compilers[health.compiler.empty() ? "no compiler is needed" : health.compiler].push_back(id);
      problems[health.problems].push_back(id);
      edits[health.edited.empty() ? "" : "changed since loading: " + health.edited].push_back(id);
    }
    releases.erase(release());
    problems.erase("");
    edits.erase("");
    add("versions", lines_of(releases), fmt::format("all have {}", release()),
        fmt::format("install Callsign {} on those hosts, as here, and restart them.", release()));
    add("compiler and cache", lines_of(problems), join(lines_of(compilers), "; "), "");
    add("files", lines_of(edits), "none has changed since the workers loaded it",
        "run `callsign reload`, or undo the changes.");
  }

  void check_builds(const std::vector<FunctionInfo>& functions) {
    std::map<std::string, Groups> builds;
    for (const FunctionInfo& function : functions) {
      builds[function.name][fmt::format("{}, build {}", function.signature,
                                        function.build.substr(0, 12))] = function.workers;
    }
    Words problems;
    for (const auto& [name, groups] : builds) {
      problems = groups.size() > 1 ? problems + lines_of(groups) : problems;
    }
    if (functions.empty()) {
      return add("builds", {"the workers' modules register no function"}, "",
                 "mark each with @callsign.function or registry.add, and run `callsign reload`.");
    }
    add("builds", problems, "the workers agree on " + counted(builds.size(), "function"),
        "put the same code on every host, and run `callsign reload`.");
  }

  Target target_;
  bool json_ = false;
  List findings_;
  bool all_is_well_ = true;
};

}  // namespace

std::unique_ptr<Command> doctor_command() { return std::make_unique<DoctorCommand>(); }

}  // namespace callsign::cli
