#include "terminal/command_line.hpp"

#include "release.hpp"
#include "text/number.hpp"
#include "text/wording.hpp"
#include "wire/messages.hpp"

#include <fmt/core.h>
#include <CLI/CLI.hpp>

namespace callsign::cli {
namespace {

/// Stricter than CLI11, which reads 010 as octal and wraps a number that is too large.
template <class Number>
Number parse_number(const std::string& name, const std::string& text, Number least,
                    const char* what) {
  Number number{};
  if (!read_number(text, number) || !(number >= least)) {
    throw CLI::ValidationError(
        fmt::format("{} needs {} of at least {}, not '{}'", name, what, least, text));
  }
  return number;
}

[[noreturn]] void refuse_extras(const CLI::App& program) {
  const CLI::App& app = program.get_subcommands().empty() ? program : *program.get_subcommands()[0];
  const std::vector<std::string> words = program.remaining(true);
  const std::string word = words.empty() ? "" : words[0].substr(0, words[0].find('='));
  const std::string command = &app == &program ? "callsign" : "callsign " + app.get_name();
  std::vector<std::string> names;
  std::vector<std::string> longer;
  for (const CLI::Option* option : app.get_options()) {
    if (!option->get_group().empty() && !option->get_lnames().empty()) {
      names.push_back("--" + option->get_lnames()[0]);
      if (word.size() > 3 && names.back().starts_with(word)) {
        longer.push_back(names.back());
      }
    }
  }
  std::string advice =
      longer.empty() ? suggestion(word, names) : "; did you mean " + join(longer, " or ") + "?";
  // As `wandb agent` and Optuna name it.
  if ((word == "--count" || word == "--n-trials") && std::ranges::count(names, "--trials") > 0) {
    advice = "; did you mean --trials?";
  }
  if (!word.starts_with('-') && std::ranges::count(names, "--module") > 0) {
    advice = "; if it is a module, put --module before it";
  }
  throw BadOption(fmt::format("{} doesn't take '{}'{}", command, word,
                              advice.empty() ? fmt::format("; see {} --help", command) : advice));
}

}  // namespace

void Flags::describe(const std::string& summary, const std::string& example) {
  app_.description(summary);
  app_.footer("Example:\n  " + example);
}

void Flags::flag(const std::string& name, bool& target, const std::string& help) {
  app_.add_flag(name, target, help);
}

void Flags::text(const std::string& name, const std::string& placeholder, std::string& target,
                 const std::string& help) {
  // An option with no help is for Callsign's own use, and is not listed.
  app_.add_option(name, target, help)
      ->type_name(placeholder)
      ->required(!name.starts_with('-'))
      ->group(help.empty() ? "" : "Options");
}

void Flags::text(const std::string& name, const std::string& placeholder,
                 std::optional<std::string>& target, const std::string& help) {
  app_.add_option_function<std::string>(
          name, [&target](const std::string& text) { target = text; }, help)
      ->type_name(placeholder);
}

void Flags::number(const std::string& name, int& target, int least, const std::string& help) {
  const auto set = [name, &target, least](const std::string& text) {
    target = parse_number(name, text, least, "a whole number");
  };
  app_.add_option_function<std::string>(name, set, help)->type_name("N");
}

void Flags::seconds(const std::string& name, std::optional<double>& target,
                    const std::string& help) {
  const auto set = [name, &target](const std::string& text) {
    target = parse_number(name, text, 0.0, "a number of seconds");
  };
  app_.add_option_function<std::string>(name, set, help)
      ->type_name("SECONDS")
      ->group(help.empty() ? "" : "Options");
}

void Flags::list(const std::string& name, const std::string& placeholder,
                 std::vector<std::string>& target, bool greedy, const std::string& help) {
  app_.add_option(name, target, help)->type_name(placeholder)->allow_extra_args(greedy);
}

void Flags::rest(std::vector<std::string>& target) {
  // As a positional list, CLI11 would split a JSON array at its commas.
  app_.allow_extras();
  app_.final_callback([app = &app_, &target] {
    bool literal = false;
    for (const std::string& word : app->remaining()) {
      if (!literal && word == "--") {
        literal = true;
      } else if (!literal && word.starts_with("--")) {
        throw CLI::ValidationError(fmt::format(
            "there is no option {}; a function's arguments are written name=value", word));
      } else {
        target.push_back(word);
      }
    }
  });
}

int run_command_line(int argc, char** argv, const Commands& commands) {
  CLI::App app("Callsign calls functions on other machines by name. Only data crosses the wire.",
               "callsign");
  app.set_version_flag("--version",
                       fmt::format("callsign {} (protocol {})", release(), wire::newest_protocol));
  app.require_subcommand(0, 1);
  std::vector<std::string> names;
  for (const auto& [name, command] : commands) {
    Flags flags(*app.add_subcommand(name));
    command->declare(flags);
    names.push_back(name);
  }
  if (argc > 1 && argv[1][0] != '-' && std::ranges::find(names, argv[1]) == names.end()) {
    const std::string near = suggestion(argv[1], names);
    throw BadOption(fmt::format("there is no command '{}'{}", argv[1],
                                near.empty() ? "; the commands are " + join(names) : near));
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ExtrasError&) {
    refuse_extras(app);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? exit_success : exit_wrong_input;
  }
  for (const auto& [name, command] : commands) {
    if (app.got_subcommand(name)) {
      return command->run();
    }
  }
  std::fputs(app.help().c_str(), stderr);
  return exit_wrong_input;
}

}  // namespace callsign::cli
