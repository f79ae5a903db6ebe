// The parsing of arguments. CLI11 is slow to compile, so only command_line.cpp includes it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace callsign::cli {

inline constexpr int exit_success = 0;
inline constexpr int exit_failed = 1;
inline constexpr int exit_wrong_input = 2;

/// Where a subcommand declares its arguments. A name with no dashes is a required positional one.
class Flags {
 public:
  explicit Flags(CLI::App& app) : app_(app) {}

  void describe(const std::string& summary, const std::string& example);
  void flag(const std::string& name, bool& target, const std::string& help);
  void text(const std::string& name, const std::string& placeholder, std::string& target,
            const std::string& help);
  /// For an option whose empty value must not pass for none.
  void text(const std::string& name, const std::string& placeholder,
            std::optional<std::string>& target, const std::string& help);
  void number(const std::string& name, int& target, int least, const std::string& help);
  void seconds(const std::string& name, std::optional<double>& target, const std::string& help);
  /// May be repeated. If `greedy`, one use takes all the words that follow it.
  void list(const std::string& name, const std::string& placeholder,
            std::vector<std::string>& target, bool greedy, const std::string& help);
  /// Collects the remaining words as they were typed.
  void rest(std::vector<std::string>& target);

 private:
  CLI::App& app_;
};

class Command {
 public:
  virtual ~Command() = default;
  virtual void declare(Flags& flags) = 0;
  /// Returns the exit status.
  virtual int run() = 0;
};

using Commands = std::vector<std::pair<std::string, std::unique_ptr<Command>>>;

/// Runs the subcommand that the arguments name, and returns the exit status.
int run_command_line(int argc, char** argv, const Commands& commands);

}  // namespace callsign::cli
