#include "client/driver.hpp"
#include "commands/commands.hpp"
#include "commands/signals.hpp"
#include "commands/target.hpp"
#include "files/reference.hpp"
#include "terminal/arguments.hpp"
#include "terminal/table.hpp"
#include "text/json.hpp"
#include "text/wording.hpp"

#include <callsign/files.hpp>

#include <fmt/core.h>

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
    flags.text("--out", "FILE", out_, "Save the result as .safetensors, .npy or .npz instead");
    target_.declare(flags);
    call_flags_.declare(flags);
  }

  int run() override {
    if (!out_.empty()) {
      check_out();
    }
    const Cluster cluster = target_.open().options(call_flags_.applied_to({}));
    const CancelOnSignal on_signal(cluster);
    const detail::PinnedFunction& function = driver::Driver::of(cluster).pin(name_);
    const bool yields = function.signature.yields();
    const driver::SubmittedCall call = driver::Driver::call(
        cluster, function, read_arguments(function.signature, words_),
        {yields ? driver::CallMode::As::stream : driver::CallMode::As::call, true});
    Value result = List();
    try {
      while (std::optional<Value> item = yields ? call.state->take_item() : std::nullopt) {
        out_.empty() ? print_line(to_json(*item)) : result.items()->push_back(std::move(*item));
      }
      result = yields ? result : call.state->value();
    } catch (const Error& error) {
      CancelOnSignal::wait_if_caught();
      // The input was accepted, so any kind of error here means that the work failed.
      say(describe(error));
      cluster.close({.cancel = true});
      return exit_failed;
    }
    if (const TaskRecord record = call.state->record(); record.kernel == KernelOrigin::compiled) {
      say(fmt::format("compiled {} in {:.2f} s", name_, record.kernel_time.count()));
    } else if (record.cached) {
      say("the result of " + name_ + " is from the cache");
    }
    if (!out_.empty()) {
      keep(result);
    } else if (!yields) {
      print_line(to_json(result));
    }
    return exit_success;
  }

 private:
  /// Checks --out before the call, so that a bad path doesn't waste the work.
  void check_out() const {
    const std::string ending = std::filesystem::path(out_).extension();
    if (ending == ".json" || ending == ".jsonl" || ending == ".csv" || ending == ".txt") {
      throw BadOption("--out writes .safetensors, .npy or .npz; for text, redirect the output");
    }
    files::check_can_save(out_);
  }

  /// Saves the result. If the format can't hold it, falls back to safetensors or to printing it.
  void keep(const Value& result) const {
    try {
      save(out_, result);
    } catch (const BadFile& error) {
      const std::string other = out_ + ".safetensors";
      if (out_.ends_with(".safetensors") || std::filesystem::exists(other)) {
        print_line(to_json(result));
        throw;
      }
      save(other, result);
      throw BadFile(fmt::format("{}\nthe result is in {} instead", error.what(), other));
    }
  }

  std::string name_;
  std::vector<std::string> words_;
  std::string out_;
  Target target_;
  CallFlags call_flags_;
};

}  // namespace

std::unique_ptr<Command> call_command() { return std::make_unique<CallCommand>(); }

}  // namespace callsign::cli
