#include "sweep/binder.hpp"

#include "signature/check.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign::driver {

Binder::Binder(const SweepFile& file, const Signature& signature, Dict inputs)
    : file_(file), signature_(signature), inputs_(std::move(inputs)) {
  const auto is_open = [&](const std::string& name) {
    const std::vector<Dimension>& swept = file.space.dimensions;
    return signature.find_parameter(name) != nullptr && inputs_.find(name) == nullptr &&
           std::ranges::none_of(swept,
                                [&](const Dimension& each) { return each.path.front() == name; });
  };
  gathers_rest_ = is_open("config");
  passes_seed_ =
      is_open("seed") && (file.repeats > 1 || !signature.find_parameter("seed")->default_value);
}

/// Maps a name such as "learning-rate" to the function's parameter learning_rate.
std::string Binder::parameter_for(const std::string& name) const {
  return signature_.find_parameter(name) == nullptr &&
                 signature_.find_parameter(as_identifier(name)) != nullptr
             ? as_identifier(name)
             : name;
}

List Binder::bind(const Dict& params, std::uint32_t seed) const {
  Dict keywords;
  Dict rest;
  for (const Dict* source : {&inputs_, &params}) {
    for (const auto& [key, value] : *source) {
      const std::string name = parameter_for(std::get<std::string>(key));
      if (!(signature_.find_parameter(name) != nullptr || !gathers_rest_ ? keywords : rest)
               .set(name, value)) {
        throw SignatureMismatch(
            fmt::format("{}\n  argument {}: it is given twice, as an input or a parameter",
                        signature_.text(), name));
      }
    }
  }
  if (gathers_rest_) {
    keywords.set("config", std::move(rest));
  }
  if (passes_seed_) {
    keywords.set("seed", seed);
  }
  return arrange_arguments(signature_, {}, keywords);
}

std::string Binder::object_parameter() const {
  Words open;
  bool takes_object = false;
  for (const Parameter& parameter : signature_.parameters) {
    if (!parameter.default_value && parameter.gathers == Parameter::Gathers::nothing &&
        inputs_.find(parameter.name) == nullptr && !(passes_seed_ && parameter.name == "seed")) {
      open.push_back(parameter.name);
      takes_object = parameter.type.kind == Type::Kind::any && parameter.name != "config";
    }
  }
  if (open.size() != 1 || !takes_object) {
    detail::raise(
        file_.path.empty() ? ErrorKind::bad_option : ErrorKind::bad_file,
        fmt::format("{}the sweep has no parameters\n  add them, or sweep an Optuna objective, "
                    "which takes a trial and asks it for them; this is {}",
                    file_.place(0), signature_.text()));
  }
  return open[0];
}

List Binder::bind_object(const Trial& trial, bool is_exact) const {
  List goals;
  for (const Metric& metric : file_.metrics) {
    goals.emplace_back(metric.maximize ? "maximize" : "minimize");
  }
  const Dict object{{"number", trial.number},        {"seed", trial.seed},
                    {"params", trial.params},        {"is_exact", is_exact},
                    {"metric", file_.metric().name}, {"goals", std::move(goals)}};
  return bind({{object_parameter(), Tagged("trial", object)}}, trial.seed);
}

/// Returns a point with this value. Other dimensions take the first value that keeps it active.
Dict Binder::point_with(std::size_t dimension, const Value& value) const {
  const std::vector<Dimension>& dimensions = file_.space.dimensions;
  std::map<std::size_t, Value> forced{{dimension, value}};
  for (std::size_t index = dimension; index > 0; --index) {
    for (const Dimension::Condition& condition : dimensions[index].conditions) {
      if (forced.contains(index)) {
        forced.try_emplace(condition.parent, condition.values.front());
      }
    }
  }
  return file_.space.build([&](std::size_t index) {
    const Distribution& distribution = dimensions[index].distribution;
    return forced.contains(index)
               ? forced.at(index)
               : (file_.method.is_grid() ? distribution.grid_value(0) : distribution.at(0));
  });
}

void Binder::check_all() const {
  const Words& fields = signature_.result.fields;
  for (std::size_t at = 0; at < file_.metrics.size(); ++at) {
    const Metric& metric = file_.metrics[at];
    const auto may_hold_metric = [&](const std::string& field) {
      return (metric.name + ".").starts_with(field + ".");
    };
    // The first may be known to be reported.
    const bool is_reported = at == 0 && (file_.early_stopping || file_.population);
    if (!is_reported && !fields.empty() && std::ranges::none_of(fields, may_hold_metric)) {
      throw SignatureMismatch(fmt::format("{}{} returns no metric {}, only: {}",
                                          file_.place(metric.line), signature_.name, metric.name,
                                          join(fields)));
    }
  }
  if (file_.is_defined_by_run) {
    List arguments = bind_object({}, false);
    check_arguments(signature_, arguments);
    return;
  }
  for (std::size_t index = 0; index < file_.space.dimensions.size(); ++index) {
    const Distribution& distribution = file_.space.dimensions[index].distribution;
    List values = distribution.values;
    if (values.empty() && file_.method.is_grid()) {
      const std::uint64_t last = distribution.grid_size() - 1;
      values = {distribution.grid_value(0),
                distribution.grid_value(std::min<std::uint64_t>(last, 1)),
                distribution.grid_value(last)};
    } else if (values.empty()) {
      values = {distribution.at(0), distribution.at(0.371), distribution.at(1)};
    }
    for (const Value& value : values) {
      check(point_with(index, value));
    }
  }
}

void Binder::check(const Dict& params) const {
  try {
    List arguments = bind(params, 0);
    check_arguments(signature_, arguments);
  } catch (const SignatureMismatch& error) {
    throw SignatureMismatch(place_of(error.what()) + error.what());
  }
}

/// Returns the "FILE:LINE: " of the parameter or input that a mismatch message is about.
std::string Binder::place_of(std::string_view message) const {
  message.remove_prefix(std::min(message.find('\n'), message.size()));
  const auto is_about = [&](const std::string& name) {
    const auto follows = [&](std::string_view lead) {
      const std::string start = fmt::format("\n  {} {}", lead, parameter_for(name));
      return message.starts_with(start) &&
             (message.size() == start.size() ||
              std::string_view(":;[.").find(message[start.size()]) != std::string_view::npos);
    };
    return follows("argument") || follows("it has no parameter");
  };
  for (const Dimension& dimension : file_.space.dimensions) {
    if (is_about(dimension.path.front())) {
      return file_.place(dimension.line);
    }
  }
  for (const SweepInput& input : file_.inputs) {
    if (is_about(input.name)) {
      return file_.place(input.line);
    }
  }
  return file_.place(0);
}

}  // namespace callsign::driver
