#include "api/descriptions.hpp"
#include "commands/commands.hpp"
#include "commands/target.hpp"
#include "terminal/table.hpp"
#include "text/json.hpp"

namespace callsign::cli {
namespace {

class FunctionsCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe("List the functions that workers offer, a row for each signature and build.",
                   "callsign functions --module stats.cpp");
    target_.declare(flags);
    flags.flag("--json", json_, "Print JSON");
  }

  int run() override {
    constexpr std::size_t shown_of_build = 12;
    List entries;
    std::vector<Row> rows{{"module", "build", "workers", "signature"}};
    for (const FunctionInfo& function : target_.open().functions()) {
      entries.emplace_back(driver::as_dict(function));
      rows.push_back({function.module, function.build.substr(0, shown_of_build),
                      std::to_string(function.workers.size()), function.signature});
    }
    json_ ? print_line(to_json(entries)) : print_table(rows);
    return exit_success;
  }

 private:
  Target target_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> functions_command() { return std::make_unique<FunctionsCommand>(); }

}  // namespace callsign::cli
