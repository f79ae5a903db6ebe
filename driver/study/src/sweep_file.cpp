#include "study/sweep_file.hpp"

#include "files/reference.hpp"
#include "read_objectives.hpp"
#include "read_plan.hpp"
#include "read_space.hpp"
#include "resources.hpp"
#include "text/json.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace callsign::driver {
namespace {

class Reader : SettingsReader {
 public:
  explicit Reader(const std::filesystem::path& path) : SettingsReader(path) { file_.path = path; }

  SweepFile read(const SettingNode& root) {
    const Words search_keys{"method",     "metric",     "metrics", "constraints",
                            "parameters", "start_with", "repeats", "early_terminate",
                            "population", "interval",   "perturb"};
    const Words service_keys{"program",     "command",    "project", "entity",    "name",
                             "description", "controller", "job",     "scheduler", "apiVersion",
                             "image_uri",   "settings",   "kind"};
    if (root.kind != SettingNode::Kind::mapping) {
      refuse(root, "a sweep file is a mapping, with keys such as function, method and parameters");
    }
    refuse_other_tools_keys(root);
    allow_only(root, Words{"function", "inputs", "run_cap", "seed", "resources", "keep_checkpoints",
                           "time_cap", "max_concurrent"} +
                         search_keys + service_keys);
    for (const SettingNode& entry : root.children) {
      if (std::ranges::count(service_keys, entry.key) > 0) {
        file_.ignored_keys.push_back(entry.key);
      } else if (std::ranges::count(search_keys, entry.key) > 0) {
        file_.search.set(entry.key, entry.to_value());
      }
    }
    file_.is_defined_by_run = root.find("parameters") == nullptr &&
                              root.given("program") == nullptr && root.given("command") == nullptr;
    read_call(root);
    read_search(root);
    if (const SettingNode* kind = root.given("kind")) {
      choice(*kind, {"sweep"});
    }
    if (const SettingNode* kept = root.given("keep_checkpoints")) {
      file_.keep_checkpoints = read_kept_checkpoints(*kept);
    }
    if (!file_.is_defined_by_run) {
      file_.space = read_space(*this, required(root, "parameters"), file_.method.is_grid());
    }
    read_plan(*this, root, file_);
    read_command(root);
    return std::move(file_);
  }

 private:
  void refuse_other_tools_keys(const SettingNode& root) const {
    const std::map<std::string, const char*> ours{{"timeout", "time_cap"},
                                                  {"n_jobs", "max_concurrent"},
                                                  {"n_trials", "run_cap"},
                                                  {"num_samples", "run_cap"},
                                                  {"population_size", "population"},
                                                  {"on_trial", "an argument of sweep()"},
                                                  {"direction", "the goal of metric"},
                                                  {"directions", "the goals of metrics"}};
    for (const SettingNode& entry : root.children) {
      if (const auto found = ours.find(entry.key); found != ours.end()) {
        refuse(entry, fmt::format("unknown key {}; here that is {}", entry.key, found->second));
      }
    }
  }

  void read_call(const SettingNode& root) {
    if (const SettingNode* function = root.given("function")) {
      file_.function = word(*function);
    }
    if (const SettingNode* inputs = root.given("inputs")) {
      for (const SettingNode& input : entries(*inputs)) {
        file_.inputs.push_back({input.key, input.to_value(), input.line});
      }
    }
    if (const SettingNode* resources = root.given("resources")) {
      read_resources(*resources);
    }
  }

  void read_search(const SettingNode& root) {
    Words names;
    for (const Method& each : methods()) {
      names.emplace_back(each.name);
    }
    const SettingNode* method = root.find("method");
    if (method == nullptr) {
      refuse(root, "the sweep has no method; add one of " + join(names));
    }
    file_.method = *std::ranges::find(methods(), choice(*method, names), &Method::name);
    if (const SettingNode* cap = root.given("run_cap")) {
      file_.run_cap = positive(*cap);
    }
    if (const SettingNode* seed = root.given("seed")) {
      file_.seed = integer(*seed);
    }
    if (const SettingNode* repeats = root.given("repeats")) {
      file_.repeats = static_cast<std::uint64_t>(positive(*repeats));
    }
    read_objectives(*this, root, file_);
    const SettingNode* stopping = root.given("early_terminate");
    if (!file_.has_metric() && (stopping != nullptr || file_.method.needs_metric)) {
      refuse(stopping != nullptr ? *stopping : *method,
             fmt::format("{} needs a metric: add `metric: {{name: loss, goal: minimize}}`",
                         stopping != nullptr ? stopping->key : word(*method)));
    }
    if (stopping != nullptr) {
      entries(*stopping);
      file_.early_stopping =
          choice(required(*stopping, "type"), {"hyperband", "median"}) == "median"
              ? read_median(*stopping)
              : read_hyperband(*stopping);
      // With several metrics, a trial that can't win in the first may still reach the front.
      file_.early_stopping->follows_model =
          file_.method.needs_metric && file_.metrics.size() == 1 && file_.bounds.empty();
    }
  }

  std::uint64_t read_kept_checkpoints(const SettingNode& node) const {
    const auto* count = node.scalar.get_if<std::int64_t>();
    if (node.scalar != Value("all") && (count == nullptr || *count < 0)) {
      refuse(node, "keep_checkpoints must be `all`, or a number of trials");
    }
    return count != nullptr ? static_cast<std::uint64_t>(*count) : UINT64_MAX;
  }

  EarlyStopping read_median(const SettingNode& node) const {
    allow_only(node, {"type", "min_iter", "min_trials"});
    const auto count = [&](const char* key, int usual) {
      return static_cast<std::size_t>(node.find(key) != nullptr ? positive(*node.find(key))
                                                                : usual);
    };
    return {.first_iteration = count("min_iter", 1), .least_trials = count("min_trials", 5)};
  }

  EarlyStopping read_hyperband(const SettingNode& node) const {
    allow_only(node, {"type", "min_iter", "max_iter", "s", "eta", "strict"});
    EarlyStopping rule{.eta = node.find("eta") != nullptr ? real(*node.find("eta")) : 3,
                       .is_strict = node.find("strict") == nullptr || truth(*node.find("strict"))};
    if (rule.eta < 1.01) {
      refuse(*node.find("eta"), "eta must be at least 1.01");
    }
    const SettingNode* most = node.find("max_iter");
    if (most != nullptr && node.find("s") != nullptr) {
      double iteration = positive(*most) / rule.eta;
      for (int left = positive(*node.find("s")); left > 0 && iteration >= 1;
           --left, iteration /= rule.eta) {
        rule.rungs.insert(rule.rungs.begin(), static_cast<std::size_t>(iteration));
      }
    } else if (node.find("min_iter") != nullptr) {
      const double end = most != nullptr ? positive(*most) : 0x1p31;
      for (double iteration = positive(*node.find("min_iter")); iteration < end;
           iteration *= rule.eta) {
        rule.rungs.push_back(static_cast<std::size_t>(iteration));
      }
    }
    if (rule.rungs.empty()) {
      refuse(node, "hyperband needs min_iter, or else s and a max_iter of at least eta");
    }
    return rule;
  }

  void read_resources(const SettingNode& node) {
    allow_only(node, {"cpus", "gpus", "memory_mib", "custom", "ranks"});
    const auto amount = [&](const SettingNode& entry, const auto& check) {
      const double number = real(entry);
      try {
        check(number);
      } catch (const BadOption& error) {
        refuse(entry, error.what());
      }
      return number;
    };
    for (const SettingNode& entry : node.children) {
      if (entry.key == "cpus") {
        file_.options.cpus = positive(entry);
      } else if (entry.key == "ranks") {
        file_.options.ranks = positive(entry);
      } else if (entry.key == "gpus") {
        file_.options.gpus = amount(entry, gpu_amount);
      } else if (entry.key == "memory_mib") {
        file_.options.memory_bytes = static_cast<std::uint64_t>(positive(entry)) * mebibyte;
      } else {
        for (const SettingNode& custom : entries(entry)) {
          file_.options.resources[custom.key] =
              amount(custom, [&](double number) { return custom_amount(custom.key, number); });
        }
      }
    }
  }

  void read_command(const SettingNode& root) {
    const SettingNode* program = root.given("program");
    const SettingNode* command = root.given("command");
    file_.program = program != nullptr ? word(*program) : "";
    if (command == nullptr) {
      if (file_.program.ends_with(".py")) {
        file_.command = {"${interpreter}", file_.program};
      } else if (program != nullptr) {
        file_.command = {std::filesystem::path(".") / file_.program};
      }
      return;
    }
    if (command->kind != SettingNode::Kind::sequence) {
      refuse(*command, "command must be a list of words");
    }
    for (const SettingNode& item : command->children) {
      const auto* text = item.scalar.get_if<std::string>();
      std::string piece =
          text != nullptr ? *text : (!item.text.empty() ? item.text : to_json(item.to_value()));
      if (const std::size_t at = piece.find("${program}"); at != std::string::npos) {
        piece.replace(at, piece.find('}', at) + 1 - at, word(required(root, "program")));
      }
      file_.command.push_back(piece == "${env}" ? "env" : piece);
    }
    // Drop an `env` that sets no variables: it would hide a missing executable until a trial runs.
    if (file_.command.size() > 1 && file_.command[0] == "env" &&
        file_.command[1].find('=') == std::string::npos && !file_.command[1].starts_with('-')) {
      file_.command.erase(file_.command.begin());
    }
  }

  SweepFile file_;
};

}  // namespace

std::string SweepFile::place(int line) const { return place_in(path, line); }

Words SweepFile::judged_names() const {
  Words names;
  for (const Metric& each : metrics) {
    names.push_back(each.name);
  }
  for (const Bound& bound : bounds) {
    if (std::ranges::count(names, bound.name) == 0) {
      names.push_back(bound.name);
    }
  }
  return names;
}

Words SweepFile::notices() const {
  Words lines;
  if (!ignored_keys.empty()) {
    lines.push_back("ignoring keys that are meant for Weights & Biases: " + join(ignored_keys));
  }
  for (const Dimension& dimension : space.dimensions) {
    const Distribution& range = dimension.distribution;
    const Value* name = dimension.settings.items()->front().get_if<Dict>()->find("distribution");
    if (name != nullptr && *name == Value("log_uniform") && range.a > 1 && range.a < 1.2) {
      lines.push_back(
          fmt::format("{}{} will be from {:.4g} to {:.4g}, since log_uniform takes exponents; "
                      "log_uniform_values takes the values",
                      place(dimension.line), dimension.name(), range.a, range.b));
    }
  }
  return lines;
}

std::string SweepFile::register_command() {
  Words parameters;
  std::set<std::string> required;
  const auto permit = [&](const std::string& name, int line, bool may_be_absent) {
    if (name.empty() || name.find_first_of(":=,() \t\n") != std::string::npos) {
      throw BadFile(fmt::format("{}'{}' can't be the name of a program's flag", place(line), name));
    }
    if (!may_be_absent) {
      required.insert(name);
    }
    if (std::ranges::find(parameters, name) == parameters.end()) {
      parameters.push_back(name);
    }
  };
  for (const SweepInput& input : inputs) {
    permit(input.name, input.line, false);
  }
  for (const Dimension& dimension : space.dimensions) {
    permit(dimension.path.front(), dimension.line, !dimension.conditions.empty());
  }
  std::stable_partition(parameters.begin(), parameters.end(),
                        [&](const std::string& name) { return required.contains(name); });
  for (std::string& name : parameters) {
    name += required.contains(name) ? ": any" : ": any = none";
  }
  function =
      program.empty() ? "program" : as_identifier(std::filesystem::path(program).stem().string());
  std::erase(ignored_keys, "program");
  std::erase(ignored_keys, "command");
  return fmt::format("{}({})={}", function, join(parameters), shell_line(command));
}

std::filesystem::path SweepFile::program_directory() const {
  namespace fs = std::filesystem;
  Words named{program};
  for (std::size_t at = 0; at < command.size(); ++at) {
    std::string word = command[at];
    if (at > 0 && command[at - 1] == "-m") {
      std::ranges::replace(word, '.', '/');
      named.insert(named.end(), {word + ".py", word + "/__main__.py"});
    }
    named.push_back(word);
  }
  fs::path beside = path.has_parent_path() ? path.parent_path() : ".";
  for (const fs::path file : named) {
    std::error_code ignored;
    if (file.is_relative() && fs::is_regular_file(beside / file, ignored)) {
      break;
    }
    if (file.is_relative() && fs::is_regular_file(file, ignored)) {
      return ".";
    }
  }
  return beside;
}

SweepFile read_settings(const SettingNode& root, const std::filesystem::path& path) {
  return Reader(path).read(root);
}

Dict load_inputs(const SweepFile& file) {
  Dict inputs;
  for (const SweepInput& input : file.inputs) {
    const auto* text = input.value.get_if<std::string>();
    try {
      const bool names_file = text != nullptr && text->starts_with('@');
      inputs.set(input.name, names_file
                                 ? files::load_reference(text->substr(1), file.path.parent_path())
                                 : input.value);
    } catch (const BadFile& error) {
      throw BadFile(file.place(input.line) + error.what());
    }
  }
  return inputs;
}

}  // namespace callsign::driver
