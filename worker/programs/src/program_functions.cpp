#include "programs/program_functions.hpp"

#include "checkpoint_directory.hpp"
#include "executor/executor.hpp"
#include "program_files.hpp"
#include "program_run.hpp"
#include "wire/value_codec.hpp"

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
    for (const ExecutorSetup::Module& module : setup.modules) {
      programs_.emplace_back(module.origin.path, settings);
    }
    LoadedModules loaded{{}, setup.kept.empty() ? read_files() : setup.kept};
    const Value kept =
        wire::decode_value(wire::Payload(os::Buffer::copy_of(os::as_bytes(loaded.kept))));
    for (const Value& fields : *kept.at("programs").items()) {
      const std::size_t at = files_.size();
      const ProgramFiles& files = files_.emplace_back(ProgramFiles{
          fields.at("digest").as<std::string>(),
          {fields.at("code").as<std::string>(), fields.at("format1").as<std::string>()},
          unpack_map(fields.at("files")),
          unpack_words(fields.at("read_from_disk"))});
      const Program& program = programs_[at];
      loaded.catalog.push_back({.signature = program.signature(),
                                .build = program.build(files.digest),
                                .module = setup.modules[at].origin.path,
                                .study_keys = {program.build(files.study_keys.code),
                                               program.build(files.study_keys.format1_build)}});
      loaded.files.insert(files.files.begin(), files.files.end());
    }
    python_ = KeptPython(unpack_map(kept.at("python")), loaded.files);
    return loaded;
  }

  Value call(std::uint32_t function, const List& arguments, TaskContext& task) override {
    files_.at(function).require_unchanged();
    return run_program(programs_.at(function), *lines_, python_, arguments, task);
  }

  bool needs_replacing() const override { return false; }

 private:
  /// Reads the programs' files, and encodes them for every executor of this build to start from.
  std::string read_files() const {
    std::vector<std::filesystem::path> folders;
    for (const Program& program : programs_) {
      for (const std::filesystem::path& script : program.scripts()) {
        folders.push_back(script.parent_path());
      }
      folders.push_back(program.directory());
    }
    PythonFiles python = read_python_files(folders);
    List programs;
    for (const Program& program : programs_) {
      const ProgramFiles files = ProgramFiles::read(program, python);
      programs.emplace_back(Dict{{"digest", files.digest},
                                 {"code", files.study_keys.code},
                                 {"format1", files.study_keys.format1_build},
                                 {"files", pack_map(files.files)},
                                 {"read_from_disk", pack_words(files.read_from_disk)}});
    }
    const Value kept = Dict{{"programs", programs}, {"python", pack_map(python)}};
    return std::string(os::as_text(wire::encode_value(kept).contiguous().bytes()));
  }

  std::vector<Program> programs_;
  std::vector<ProgramFiles> files_;
  KeptPython python_;
  std::unique_ptr<MetricLines> lines_;
};

}  // namespace

void run_program_executor() {
  ProgramFunctions functions;
  run_executor(functions);
  std::exit(0);
}

}  // namespace callsign::worker
