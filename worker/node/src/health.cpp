#include "health.hpp"

#include "os/file.hpp"
#include "release.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <set>

namespace callsign::worker {
namespace {

std::string cache_ailment(const std::filesystem::path& cache) {
  try {
    os::require_private(cache);
  } catch (const BadFile& error) {
    return fmt::format("its cache is refused: {}", error.what());
  }
  std::error_code error;
  const char* problem = nullptr;
  if (::access(cache.c_str(), W_OK) != 0) {
    problem = errno == ENOENT && ::access(cache.parent_path().c_str(), W_OK) == 0
                  ? nullptr
                  : "can't be written";
  } else if (std::filesystem::space(cache, error).available < 16 * mebibyte) {
    problem = "is on a full disk";
  }
  return problem == nullptr ? ""
                            : fmt::format(
                                  "its cache, {}, {}, so each executor compiles anew; point "
                                  "CALLSIGN_CACHE at another folder",
                                  cache.string(), problem);
}

}  // namespace

struct HealthCheck::Build {
  wire::Health check() {
    std::set<std::string> problems;
    for (const std::filesystem::path& cache : caches) {
      problems.insert(cache_ailment(cache));
    }
    for (const auto& [path, checked_at] : compiler_files) {
      if (struct stat status{};
          ::stat(path.c_str(), &status) != 0 || status.st_ctime > checked_at) {
        problems.insert(fmt::format(
            "{} has changed or gone, so new variants may fail; run callsign reload", path));
      }
    }
    problems.erase("");
    wire::Health health{release()};
    health.compiler = compiler;
    health.problems = join({problems.begin(), problems.end()}, "\n");
    health.edited = join(files.changed());
    return health;
  }

  std::set<std::filesystem::path> caches;
  std::string compiler;
  /// Maps each of the toolchain's files to the time when it was last known to be unchanged.
  std::map<std::string, std::time_t> compiler_files;
  WatchedFiles files;
};

HealthCheck::HealthCheck(transport::EventLoop& loop, std::function<void()> checked)
    : to_loop_(loop.poster()), checked_(std::move(checked)) {
  forget_build();
}

void HealthCheck::forget_build() {
  build_ = std::make_shared<Build>();
  latest_ = {release()};
}

void HealthCheck::add_to_build(const ExecutorSetup& setup, const FileDigests& files,
                               std::time_t read_from) {
  Build part;
  if (!setup.cache.directory.empty()) {
    part.caches.insert(setup.cache.directory);
  }
  for (const ExecutorSetup::Module& module : setup.modules) {
    latest_.compiler = module.has_source() ? module.toolchain.version : latest_.compiler;
    for (const auto& [path, contents] : module.toolchain.relies_on) {
      part.compiler_files[path] = module.toolchain.checked_at;
    }
  }
  thread_.post([build = build_, part, compiler = latest_.compiler, files, read_from]() mutable {
    build->caches.merge(part.caches);
    build->compiler = compiler;
    build->compiler_files.merge(part.compiler_files);
    build->files.add(files, read_from);
  });
}

void HealthCheck::start() {
  if (std::exchange(is_checking_, true)) {
    must_check_again_ = true;
    return;
  }
  thread_.post([this, build = build_, to_loop = to_loop_] {
    std::packaged_task<wire::Health()> check([&] { return build->check(); });
    check();
    to_loop([this, build, health = check.get_future().share()] {
      is_checking_ = false;
      latest_ = build == build_ ? health.get() : latest_;
      std::exchange(must_check_again_, false) ? start() : checked_();
    });
  });
}

}  // namespace callsign::worker
