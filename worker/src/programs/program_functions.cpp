#include "programs/program_functions.hpp"

#include "executor/executor.hpp"
#include "programs/checkpoint_directory.hpp"
#include "programs/program_run.hpp"

#include <cstdlib>

namespace callsign::worker {
namespace {

class ProgramFunctions final : public Functions {
 public:
  LoadedModules load(const ExecutorSetup& setup,
                     std::atomic<std::uint32_t>& /*loading_module*/) override {
    CheckpointDirectory::remove_abandoned();
    const ExecutorSetup::Programs settings = setup.programs.value_or(ExecutorSetup::Programs());
    lines_ = std::make_unique<MetricLines>(settings.metric_patterns);
    Catalog catalog;
    for (const ExecutorSetup::Module& module : setup.modules) {
      programs_.emplace_back(Program(module.origin.path, settings), module.content_digest);
      catalog.push_back(
          {programs_.back().first.signature(), module.origin.build, module.origin.path});
    }
    return {catalog};
  }

  Value call(std::uint32_t function, const List& arguments, TaskContext& task) override {
    const auto& [program, scripts] = programs_.at(function);
    // A script finds its neighbours by its own path, so a copy of it would not do.
    if (program.digest_scripts() != scripts) {
      throw BuildMismatch(
          "its script has changed since the worker started; undo that, or reload the workers");
    }
    return run_program(program, *lines_, arguments, task);
  }

  bool spent() const override { return false; }

 private:
  std::vector<std::pair<Program, std::string>> programs_;
  std::unique_ptr<MetricLines> lines_;
};

}  // namespace

void run_program_executor() {
  ProgramFunctions functions;
  run_executor(functions);
  std::exit(0);
}

}  // namespace callsign::worker
