#include "commands/commands.hpp"
#include "commands/target.hpp"
#include "jit/ahead.hpp"
#include "node/sources.hpp"
#include "os/draft_file.hpp"
#include "terminal/table.hpp"

namespace callsign::cli {
namespace {

namespace fs = std::filesystem;

class BuildCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe(
        "Build a C++ module and its kernels into a library, for hosts with no compiler and any CPU "
        "of this architecture. Words such as d=64,128 give the values of the kernels' constants, "
        "and _ is any length. By default every dtype is built, with each static int at its default "
        "and each dimension left to run time.",
        "callsign build mlp.cpp d=64 hidden=64,128 --out mlp.so");
    flags.text("MODULE", "", module_, "The C++ or CUDA source file");
    flags.rest(wanted_);
    flags.text("--out", "FILE", out_, "The library (default: the module's name, with .so)");
    compiler_.declare(flags);
  }

  int run() override {
    if (worker::is_python(module_)) {
      throw BadOption(module_ + " is not C++ source, so there is nothing to build");
    }
    const fs::path out =
        !out_.empty() ? fs::path(out_) : fs::path(module_).filename().replace_extension(".so");
    if (std::error_code ignored; fs::equivalent(out, module_, ignored)) {
      throw BadOption("the library would replace " + module_ + "; give another --out");
    }
    worker::CompilerSettings settings = compiler_.settings();
    settings.portable = true;
    try {
      os::DraftFile library(out, os::DraftFile::Access::inherited);
      library.write(worker::build_library(module_, wanted_, settings, say));
      library.replace(false);
    } catch (const std::system_error& error) {
      throw BadFile(error.what());
    }
    print_line(out);
    return exit_success;
  }

 private:
  std::string module_;
  std::vector<std::string> wanted_;
  std::string out_;
  AheadFlags compiler_;
};

}  // namespace

std::unique_ptr<Command> build_command() { return std::make_unique<BuildCommand>(); }

}  // namespace callsign::cli
