#include "commands/commands.hpp"
#include "os/file.hpp"
#include "study/home_studies.hpp"
#include "study/study_state.hpp"
#include "terminal/table.hpp"
#include "text/json.hpp"
#include "text/utf8.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign::cli {
namespace {

namespace fs = std::filesystem;

/// Fields that can't be read are None.
Dict describe_study(const fs::path& directory) {
  Dict facts{{"path", mend_utf8(directory.string())},
             {"function", {}},
             {"trials", {}},
             {"best", {}},
             {"bytes", os::bytes_below(directory)}};
  try {
    driver::StudyState state(directory);
    facts.set("function", state.file().function);
    facts.set("trials", state.tally().ended);
    facts.set("best", to_value(state.tally().best));
  } catch (const BadFile& error) {
    say(error.what());
  }
  return facts;
}

class StudiesCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe(
        "List the studies of the sweeps that were given no --study. `clear` removes them all, or "
        "those whose directories follow it.",
        "callsign studies clear");
    flags.rest(words_);
    flags.flag("--json", json_, "Print JSON");
  }

  int run() override {
    if (words_.empty() || words_ == Words{"list"}) {
      list();
    } else if (words_[0] == "clear") {
      clear({words_.begin() + 1, words_.end()});
    } else {
      throw BadOption(fmt::format("the actions are list and clear, not '{}'", join(words_, " ")));
    }
    return exit_success;
  }

 private:
  void list() const {
    List studies;
    std::vector<Row> rows{{"study", "function", "trials", "best", "size"}};
    for (const fs::path& directory : driver::list_home_studies()) {
      const Value& facts = studies.emplace_back(describe_study(directory));
      Row& row = rows.emplace_back(Row{directory.string()});
      for (const char* key : {"function", "trials", "best"}) {
        row.push_back(facts.at(key).is_none() ? "-" : cell(facts.at(key)));
      }
      row.push_back(describe_bytes(facts.at("bytes").as<std::uint64_t>()));
    }
    json_ ? print_line(to_json(studies)) : print_table(rows);
  }

  void clear(const Words& names) const {
    const std::vector<fs::path> all = driver::list_home_studies();
    std::set<fs::path> chosen(all.begin(), names.empty() ? all.end() : all.begin());
    for (const std::string& name : names) {
      const auto found = std::ranges::find_if(all, [&](const fs::path& directory) {
        std::error_code missing;
        return directory.filename() == name || fs::equivalent(directory, name, missing);
      });
      if (found == all.end()) {
        throw BadOption(name + " is not one of the studies that `callsign studies` lists");
      }
      chosen.insert(*found);
    }
    std::uint64_t count = 0;
    std::uint64_t bytes = 0;
    for (const fs::path& directory : chosen) {
      const std::uint64_t size = os::bytes_below(directory);
      if (driver::remove_home_study(directory)) {
        ++count;
        bytes += size;
      } else {
        say("a sweep is writing to " + directory.string() + ", so it stays");
      }
    }
    print_line(json_ ? to_json(Dict{{"removed", count}, {"removed_bytes", bytes}})
                     : fmt::format("removed {} {}, of {}", count, count == 1 ? "study" : "studies",
                                   describe_bytes(bytes)));
  }

  Words words_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> studies_command() { return std::make_unique<StudiesCommand>(); }

}  // namespace callsign::cli
