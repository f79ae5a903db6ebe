#include "node/health.hpp"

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

wire::Health check_health(const std::vector<const ExecutorSetup*>& setups) {
  wire::Health health{release()};
  std::set<std::string> ailments;
  for (const ExecutorSetup* setup : setups) {
    ailments.insert(setup->cache.directory.empty() ? "" : cache_ailment(setup->cache.directory));
    for (const ExecutorSetup::Module& module : setup->modules) {
      health.compiler = module.has_source() ? module.toolchain.version : health.compiler;
      for (const auto& [path, contents] : module.toolchain.relies_on) {
        struct stat status {};
        if (::stat(path.c_str(), &status) != 0 || status.st_ctime > module.toolchain.checked_at) {
          ailments.insert(fmt::format(
              "{} has changed or gone, so new variants may fail; run callsign reload", path));
        }
      }
    }
  }
  ailments.erase("");
  health.ailments = join({ailments.begin(), ailments.end()}, "\n");
  return health;
}

}  // namespace callsign::worker
