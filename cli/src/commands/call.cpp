#include "client/driver.hpp"
#include "commands/commands.hpp"
#include "commands/result_file.hpp"
#include "commands/signals.hpp"
#include "commands/target.hpp"
#include "directory/job_store.hpp"
#include "terminal/arguments.hpp"
#include "terminal/table.hpp"
#include "text/json.hpp"
#include "text/wording.hpp"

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
    flags.text("--out", "FILE", out_.path, "Save the result as .safetensors, .npy or .npz instead");
    flags.text("--detach", "JOB", job_, "Leave the call with the cluster, as a job of this name");
    target_.declare(flags);
    call_flags_.declare(flags);
  }

  int run() override {
    if (job_) {
      return detach();
    }
    out_.check();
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
        out_.path.empty() ? print_line(to_json(*item))
                          : result.items()->push_back(std::move(*item));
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
    if (!out_.path.empty()) {
      out_.keep(result);
    } else if (!yields) {
      print_line(to_json(result));
    }
    return exit_success;
  }

 private:
  int detach() const {
    if (target_.starts_workers()) {
      throw BadOption(private_cluster_has_no_jobs);
    }
    if (!out_.path.empty()) {
      throw BadOption("with --detach, give --out to `callsign jobs NAME --wait` instead");
    }
    target_.refuse_driver_files();
    check_job_name(*job_);
    const Cluster cluster = target_.open().options(call_flags_.applied_to({}));
    const Signature& signature = driver::Driver::of(cluster).pin(name_).signature;
    cluster.detach_with(*job_, name_, read_arguments(signature, words_));
    say(fmt::format("the cluster has the job; for its result: callsign jobs {}{} --wait", *job_,
                    target_.as_flags()));
    return exit_success;
  }

  std::string name_;
  std::vector<std::string> words_;
  ResultFile out_;
  std::optional<std::string> job_;
  Target target_;
  CallFlags call_flags_;
};

}  // namespace

std::unique_ptr<Command> call_command() { return std::make_unique<CallCommand>(); }

}  // namespace callsign::cli
