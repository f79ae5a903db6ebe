#include "launch/sync.hpp"

#include "directory/pool_files.hpp"
#include "kubernetes.hpp"
#include "launch/slurm_queue.hpp"
#include "login.hpp"

#include <fmt/core.h>

namespace callsign::driver {
namespace {

namespace fs = std::filesystem;

fs::path folder_to_sync(const std::string& given) {
  if (std::error_code ignored; !fs::is_directory(given, ignored)) {
    throw BadFile(fmt::format("cannot sync {}: it is not a folder", given));
  }
  return fs::canonical(given);
}

/// `asked` paths are relative to the current directory or `folder`; `also` paths, to `folder`.
Delivery delivery_of(const WorkingFolder& working, const fs::path& folder, const Words& asked,
                     std::set<std::string> also) {
  Words required;
  for (const std::string& path : asked) {
    std::optional<std::string> relative = SourceFiles::relative_path(folder, path);
    relative = relative ? relative : SourceFiles::relative_path(folder, folder / path);
    if (!relative) {
      throw BadOption(fmt::format("cannot include {}: there is no such file or folder in {}", path,
                                  folder.string()));
    }
    also.insert(required.emplace_back(*relative));
  }
  SourceFiles files = SourceFiles::select(folder, also);
  for (const std::string& path : required) {
    if (!files.has(path)) {
      throw BadOption(fmt::format(
          "cannot include {}: keys, .env files and virtual environments are never sent. Pass "
          "variables with --env, and make an environment with --setup",
          path));
    }
  }
  return {std::make_shared<const Bundle>(std::move(files)), working, std::move(also)};
}

/// Makes a synced path relative. On Slurm, makes other paths absolute, as workers start elsewhere.
void relocate(std::string& path, const SourceFiles& files, bool is_shared) {
  if (const auto relative = SourceFiles::relative_path(files.folder, path);
      relative && files.has(*relative)) {
    path = *relative;
  } else if (std::error_code ignored; is_shared && fs::exists(path, ignored)) {
    path = fs::absolute(path);
  }
}

}  // namespace

Plan with_delivery(Plan plan) {
  const ReloadOptions sync = std::visit(
      []<class On>(const On& on) -> ReloadOptions {
        if constexpr (std::is_same_v<On, ThisHost>) {
          return {};
        } else {
          return {on.sync, on.sync_include};
        }
      },
      plan.where.on);
  if (sync.sync.empty()) {
    return sync.sync_include.empty() ? plan : throw BadOption("--sync-include goes with --sync");
  }
  const fs::path folder = folder_to_sync(sync.sync);
  WorkerOptions& workers = plan.workers;
  const WorkingFolder working(plan.directory, folder);
  // Workers that are running may need what an earlier `up` included.
  const bool is_running = !plan.directory.records().empty() || plan.directory.service() ||
                          PoolFiles(plan.directory).has_autoscaler();
  std::set<std::string> include = is_running ? working.include() : std::set<std::string>();
  // Always send the modules, since git usually ignores a shared library.
  for (const std::string& module : workers.modules) {
    std::error_code ignored;
    if (const auto relative = SourceFiles::relative_path(folder, module);
        relative && fs::is_regular_file(module, ignored)) {
      include.insert(*relative);
    }
  }
  const SourceFiles& files =
      plan.delivery.emplace(delivery_of(working, folder, sync.sync_include, include))
          .bundle->files();
  const bool is_shared = std::holds_alternative<Slurm>(plan.where.on);
  for (Words* paths : {&workers.modules, &workers.import_path}) {
    for (std::string& path : *paths) {
      relocate(path, files, is_shared);
    }
  }
  if (!workers.program_directory.empty()) {
    relocate(workers.program_directory, files, is_shared);
  }
  if (is_shared && workers.python.find('/') != std::string::npos) {
    workers.python = fs::absolute(workers.python);
  }
  if (is_shared && !workers.spill_directory.empty()) {
    workers.spill_directory = fs::absolute(workers.spill_directory);
  }
  return plan;
}

void sync_again(const ClusterDirectory& directory, const ReloadOptions& options, const Say& say) {
  const fs::path folder = folder_to_sync(options.sync);
  WorkingFolder working(directory, folder);
  std::map<std::string, Words> commands;
  for (const WorkerRecord& worker : directory.records()) {
    if (!worker.ssh.empty() && worker.synced == working.path_by_ssh(worker.ssh.back())) {
      commands[worker.ssh.back()] = by_ssh(worker.ssh, Bundle::unpack_command(worker.synced));
    }
  }
  if (std::error_code ignored; working.is_claimed() && fs::exists(working.shared_path(), ignored) &&
                               fs::exists(SlurmQueue(directory).folder(), ignored)) {
    commands[working.shared_path()] = Bundle::unpack_command(working.shared_path());
  }
  const bool has_pods = has_bundle_on_kubernetes(directory, working);
  if (commands.empty() && !has_pods) {
    throw BadOption(
        fmt::format("no worker was started with --sync of {}; give the same folder as to `up`",
                    folder.string()));
  }
  const Delivery delivery = delivery_of(working, folder, options.sync_include, working.include());
  say(delivery.bundle->describe("the workers"));
  working.claim(delivery.include);
  if (has_pods) {
    commands.merge(replace_bundle_on_kubernetes(directory, delivery));
  }
  try {
    deliver(*delivery.bundle, commands);
  } catch (const Unreachable& error) {
    throw Unreachable(fmt::format("no worker has reloaded, since {}", error.what()));
  }
}

}  // namespace callsign::driver
