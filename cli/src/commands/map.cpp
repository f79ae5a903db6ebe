#include "client/driver.hpp"
#include "commands/commands.hpp"
#include "commands/signals.hpp"
#include "commands/target.hpp"
#include "rows/rows.hpp"
#include "signature/check.hpp"
#include "terminal/arguments.hpp"
#include "terminal/table.hpp"
#include "text/json.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <deque>

namespace callsign::cli {
namespace {

/// Submits rows as they are read, and prints their outcomes in order.
class Mapping {
 public:
  Mapping(const Cluster& cluster, const std::string& name, const std::vector<Keyword>& fixed)
      : cluster_(cluster), name_(name), fixed_(fixed) {}

  void add(CallRow&& row) {
    Pending& pending = pending_.emplace_back(Pending{std::nullopt, std::move(row.problem), 1});
    try {
      if (pending.problem.empty()) {
        pending.bytes += bytes_of(row.arguments);
        row.arguments.keywords.insert(row.arguments.keywords.end(), fixed_.begin(), fixed_.end());
        pending.future = cluster_.submit_with(name_, std::move(row.arguments));
      }
    } catch (const SignatureMismatch& error) {
      pending.problem = fmt::format("line {}: {}", row.line, error.what());
    }
    pending_bytes_ += pending.bytes;
    while (!pending_.empty() &&
           (pending_.size() > max_pending || pending_bytes_ > max_pending_bytes ||
            !pending_.front().future || pending_.front().future->done())) {
      print_oldest();
    }
  }

  /// Returns the exit status.
  int finish() {
    while (!pending_.empty()) {
      print_oldest();
    }
    if (unreadable_ + failed_ > 0) {
      say(fmt::format("of {}, {} could not be read and {} failed; the first: {}",
                      counted(printed_, "row"), unreadable_, failed_, first_error_));
    }
    return unreadable_ > 0 ? exit_wrong_input : (failed_ > 0 ? exit_failed : exit_success);
  }

 private:
  static constexpr std::size_t max_pending = 16384;
  static constexpr std::size_t max_pending_bytes = 1024 * mebibyte;

  struct Pending {
    std::optional<Future<Value>> future;
    std::string problem;
    std::size_t bytes;
  };

  static std::size_t bytes_of(const Arguments& arguments) {
    std::size_t bytes = 0;
    for (const Keyword& given : arguments.keywords) {
      const auto* tensor = given.value.get_if<Tensor>();
      bytes += tensor != nullptr ? tensor->byte_size() : 0;
    }
    return bytes;
  }

  void print_oldest() {
    const Pending pending = std::move(pending_.front());
    pending_.pop_front();
    pending_bytes_ -= pending.bytes;
    Dict line{{"row", ++printed_}};
    try {
      line.set("result", pending.future ? pending.future->get() : throw BadFile(pending.problem));
    } catch (const Error& error) {
      CancelOnSignal::wait_if_caught();
      line.set("error", describe(error));
      first_error_ = first_error_.empty() ? describe(error) : first_error_;
      ++(pending.future ? failed_ : unreadable_);
    }
    print_line(to_json(std::move(line)));
  }

  const Cluster& cluster_;
  const std::string& name_;
  const std::vector<Keyword>& fixed_;
  std::deque<Pending> pending_;
  std::size_t pending_bytes_ = 0;
  std::size_t printed_ = 0;
  std::size_t unreadable_ = 0;
  std::size_t failed_ = 0;
  std::string first_error_;
};

class MapCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe(
        "Make one call for each row of a table, and print a line of JSON for each, in order. After "
        "ROWS come key=VALUE words that every call gets.",
        "callsign map mlp.train rows.csv x=@data.npz:images y=@data.npz:labels");
    flags.text("NAME", "", name_, "The function");
    flags.text("ROWS", "", path_, "CSV with a header of parameter names, or JSON Lines");
    flags.rest(words_);
    flags.text("--decimal", "MARK", decimal_,
               "The table's decimal mark, . or , (default: worked out)");
    flags.text("--encoding", "NAME", encoding_, "Of ROWS, as iconv names it (default: UTF-8)");
    target_.declare(flags);
    call_flags_.declare(flags);
  }

  int run() override {
    if (!decimal_.empty() && decimal_ != "." && decimal_ != ",") {
      throw BadOption("--decimal takes . or ,");
    }
    const Cluster cluster = target_.open().options(call_flags_.applied_to({}));
    const CancelOnSignal on_signal(cluster);
    RowsRequest request{path_, driver::Driver::of(cluster).pin(name_).signature,
                        {},    decimal_.empty() ? '\0' : decimal_[0],
                        say,   encoding_};
    Arguments fixed = read_arguments(request.signature, words_);
    if (!fixed.positional.empty()) {
      throw BadOption("after ROWS, write each fixed argument as name=VALUE");
    }
    for (Keyword& given : fixed.keywords) {
      const Parameter* parameter = request.signature.find_parameter(given.name);
      if (parameter == nullptr) {
        throw SignatureMismatch(
            fmt::format("{}\n  it has no parameter {}", request.signature.text(), given.name));
      }
      check_alone(request.signature, *parameter, given.value);
      given.value = driver::Driver::of(cluster).share(given.value, false);
      request.fixed.push_back(given.name);
    }
    Mapping mapping(cluster, name_, fixed.keywords);
    read_rows(request, [&](CallRow&& row) { mapping.add(std::move(row)); });
    return mapping.finish();
  }

 private:
  std::string name_;
  std::string path_;
  std::vector<std::string> words_;
  std::string decimal_;
  std::string encoding_;
  Target target_;
  CallFlags call_flags_;
};

}  // namespace

std::unique_ptr<Command> map_command() { return std::make_unique<MapCommand>(); }

}  // namespace callsign::cli
