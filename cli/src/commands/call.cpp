#include "cluster/core.hpp"
#include "commands/commands.hpp"
#include "commands/target.hpp"
#include "terminal/arguments.hpp"
#include "terminal/table.hpp"
#include "text/json.hpp"

namespace callsign::cli {
namespace {

class CallCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe(
        "Call a function and print its result as JSON. After NAME come VALUE or key=VALUE words; a "
        "value is JSON, a bare word, @x.npy or @data.npz:key.",
        "callsign call stats.mean '[1, 2, 3]' --module stats.cpp");
    flags.text("NAME", "", name_, "The function");
    flags.rest(words_);
    target_.declare(flags);
    call_flags_.declare(flags);
  }

  int run() override {
    const Cluster cluster = target_.open().options(call_flags_.applied_to({}));
    const Signature& signature = detail::Core::of(cluster).pin(name_).signature;
    print_line(to_json(cluster.submit_with(name_, read_arguments(signature, words_)).get()));
    return exit_success;
  }

 private:
  std::string name_;
  std::vector<std::string> words_;
  Target target_;
  CallFlags call_flags_;
};

}  // namespace

std::unique_ptr<Command> call_command() { return std::make_unique<CallCommand>(); }

}  // namespace callsign::cli
