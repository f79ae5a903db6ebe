#include "commands/commands.hpp"
#include "files/folder.hpp"
#include "os/draft_file.hpp"
#include "report/report.hpp"
#include "study/study_state.hpp"
#include "terminal/table.hpp"

#include <callsign/files.hpp>

#include <unistd.h>

namespace callsign::cli {
namespace {

namespace fs = std::filesystem;

class ResultsCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe("Show a study, also while its sweep runs.",
                   "callsign results runs/lr --html lr.html");
    flags.text("STUDY", "", directory_, "The study's directory");
    flags.flag("--json", json_, "Print JSON, with every trial's result, reports, error and log");
    flags.flag("--csv", csv_, "Print CSV, with a row for each trial");
    flags.text("--html", "FILE", page_, "Write one page with plots and a sortable table");
    flags.text("--checkpoint", "PATH", checkpoint_,
               "Write the best trial's checkpoint there: a file, or for a program, a folder");
    flags.number("--trial", trial_, 0, "With --checkpoint: that of this trial instead");
  }

  int run() override {
    if (json_ && csv_) {
      throw BadOption("give --json or --csv, not both");
    }
    if (trial_ >= 0 && checkpoint_.empty()) {
      throw BadOption("--trial goes with --checkpoint");
    }
    const Study study = Study::open(directory_);
    if (!page_.empty()) {
      write_page();
    }
    if (!checkpoint_.empty()) {
      write_checkpoint(study);
    }
    if (json_ || csv_) {
      os::write_all(STDOUT_FILENO, json_ ? study_as_json(study) + "\n" : study_as_csv(study));
    } else if (page_.empty() && checkpoint_.empty()) {
      print_summary(study);
    }
    return exit_success;
  }

 private:
  void write_page() const {
    try {
      os::DraftFile file(page_, os::DraftFile::Access::inherited);
      file.write(study_as_html(directory_));
      file.replace(false);
    } catch (const std::system_error& error) {
      throw BadFile(error.what());
    }
    say("wrote " + page_);
  }

  void write_checkpoint(const Study& study) const {
    if (trial_ < 0 && driver::StudyState::of(study).file().metrics.size() > 1) {
      throw BadOption(
          "a study with several metrics has no one best trial; name one of its front with --trial");
    }
    const std::optional<Value> state = trial_ >= 0
                                           ? study.checkpoint(static_cast<std::uint64_t>(trial_))
                                           : study.best_checkpoint();
    if (!state) {
      throw BadFile(trial_ >= 0 || study.best()
                        ? "that trial made no checkpoint, or keep_checkpoints has let it go"
                        : "the study has no best trial; name one with --trial");
    }
    if (std::error_code missing;
        files::is_packed_folder(*state) && !fs::is_empty(checkpoint_, missing) && !missing) {
      throw BadFile(checkpoint_ + " is not empty; name a new folder");
    }
    files::is_packed_folder(*state) ? files::unpack_folder(*state, checkpoint_)
                                    : save(checkpoint_, *state);
    say("wrote " + checkpoint_);
  }

  std::string directory_;
  bool json_ = false;
  bool csv_ = false;
  std::string page_;
  std::string checkpoint_;
  int trial_ = -1;
};

}  // namespace

std::unique_ptr<Command> results_command() { return std::make_unique<ResultsCommand>(); }

}  // namespace callsign::cli
