#include "client/result_store.hpp"
#include "commands/commands.hpp"
#include "commands/target.hpp"
#include "jit/ahead.hpp"
#include "jit/disk_cache.hpp"
#include "jit/framework_caches.hpp"
#include "node/sources.hpp"
#include "terminal/table.hpp"
#include "text/json.hpp"
#include "text/utf8.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign::cli {
namespace {

class CacheCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe(
        "List or clear the cached results and this host's compile cache, which is $CALLSIGN_CACHE "
        "or ~/.cache/callsign; or warm the latter. After `warm` may come kernels' names, and words "
        "such as d=64,128 that "
        "give the values of their constants.",
        "callsign cache warm nn.softmax T=f32 d=512,1024 --module activations.cpp");
    flags.text("ACTION", "", action_, "list, clear or warm");
    flags.rest(wanted_);
    flags.list("--module", "FILE", modules_, false,
               "A C++ or CUDA module to warm; may be repeated");
    compiler_.declare(flags);
    flags.text("--results", "DIR", results_,
               "List or clear only the cached results in this folder");
    flags.flag("--json", json_, "Print JSON");
  }

  int run() override {
    if (action_ == "warm") {
      warm();
      return exit_success;
    }
    if (action_ != "list" && action_ != "clear") {
      throw BadOption(fmt::format("the actions are list, clear and warm, not '{}'", action_));
    }
    if (!wanted_.empty() || !modules_.empty() || compiler_.any()) {
      throw BadOption(fmt::format("{} takes no kernels, modules or compiler", action_));
    }
    const worker::CacheSettings settings = worker::cache_from_environment();
    action_ == "list" ? list(settings) : clear(settings);
    return exit_success;
  }

 private:
  void list(const worker::CacheSettings& settings) const {
    List entries;
    std::vector<Row> rows{{"last used", "size", "holds"}};
    std::uint64_t total = 0;
    const auto add = [&](const std::filesystem::path& path, std::uint64_t bytes,
                         std::time_t used_at, const std::string& holds) {
      entries.emplace_back(Dict{{"holds", mend_utf8(holds)},
                                {"bytes", bytes},
                                {"last_used", used_at},
                                {"path", mend_utf8(path.string())}});
      rows.push_back({describe_time(used_at), describe_bytes(bytes), holds});
      total += bytes;
    };
    const driver::ResultStore results(results_);
    for (const driver::ResultStore::Listed& entry : results.list()) {
      const std::optional<std::string> function = driver::ResultStore::function_of(entry);
      add(entry.path, entry.bytes, entry.used_at_nanos / 1'000'000'000,
          function ? "a result of " + *function : "a damaged result; it will be computed again");
    }
    const std::string results_summary = fmt::format(
        "{} of results in {}; past the limit of {}, the least recently used are removed",
        describe_bytes(std::exchange(total, 0)), results.folder().string(),
        describe_bytes(results.max_bytes()));
    if (!results_.empty()) {
      json_ ? print_line(to_json(entries)) : print_table(rows);
      return say(results_summary);
    }
    for (const worker::DiskCache::Entry& entry : worker::DiskCache(settings).list()) {
      if (entry.label != "") {
        add(settings.directory / "code" / entry.key, entry.bytes, entry.used_at,
            entry.label.value_or("damaged; it will be compiled again"));
      }
    }
    for (const worker::FrameworkCache& cache : worker::FrameworkCache::find(settings.directory)) {
      add(cache.folder, cache.bytes, cache.used_at,
          cache.is_of_jax() ? "JAX's code" : "Numba's and PyTorch's code, for one build");
    }
    json_ ? print_line(to_json(entries)) : print_table(rows);
    say(fmt::format("{} in {}; the limit is {}", describe_bytes(total), settings.directory.string(),
                    describe_bytes(settings.max_bytes)));
    say(results_summary);
  }

  void clear(const worker::CacheSettings& settings) const {
    const driver::ResultStore results(results_);
    const std::uint64_t result_bytes = results.clear();
    const std::uint64_t code_bytes = results_.empty() ? clear_code(settings) : 0;
    if (json_) {
      return print_line(to_json(Dict{{"removed_bytes", code_bytes + result_bytes}}));
    }
    const auto report = [](std::uint64_t bytes, const std::filesystem::path& folder) {
      print_line(fmt::format("removed {} from {}", describe_bytes(bytes), folder.string()));
    };
    if (results_.empty()) {
      report(code_bytes, settings.directory);
    }
    if (!results_.empty() || result_bytes > 0) {
      report(result_bytes, results.folder());
    }
  }

  static std::uint64_t clear_code(const worker::CacheSettings& settings) {
    std::uint64_t bytes = worker::DiskCache(settings).clear();
    for (const worker::FrameworkCache& cache : worker::FrameworkCache::find(settings.directory)) {
      if (cache.remove()) {
        bytes += cache.bytes;
      } else {
        say("a running worker uses " + cache.folder.string() + ", so it stays");
      }
    }
    return bytes;
  }

  void warm() const {
    if (modules_.empty()) {
      throw BadOption("say what to compile: callsign cache warm --module FILE");
    }
    if (const auto python = std::ranges::find_if(modules_, worker::is_python);
        python != modules_.end()) {
      throw BadOption(*python +
                      " is not C++ source; a Python function's cache warms as it is called");
    }
    List entries;
    std::vector<Row> rows{{"kernel", "variant", "from", "seconds"}};
    bool any_dynamic = false;
    const auto add = [&](const worker::Warmed& warmed) {
      const char* origin = warmed.compiled ? "compiled" : "disk";
      const double seconds = Seconds(warmed.time).count();
      entries.emplace_back(Dict{{"kernel", warmed.function},
                                {"variant", warmed.constants},
                                {"from", origin},
                                {"seconds", seconds}});
      rows.push_back({warmed.function, warmed.constants, origin, fmt::format("{:.2f}", seconds)});
      any_dynamic = any_dynamic || warmed.constants.find("= _") != std::string::npos;
    };
    worker::warm_cache(modules_, wanted_, compiler_.settings(), say, add);
    json_ ? print_line(to_json(entries)) : print_table(rows);
    if (any_dynamic) {
      say("a variant with _ serves only once that dimension keeps changing; to spare the first "
          "calls their compile, give its lengths, as in d=64,128");
    }
  }

  std::string action_;
  std::string results_;
  std::vector<std::string> wanted_;
  std::vector<std::string> modules_;
  AheadFlags compiler_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> cache_command() { return std::make_unique<CacheCommand>(); }

}  // namespace callsign::cli
