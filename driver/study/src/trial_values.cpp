#include "trial_values.hpp"

#include "signature/check.hpp"
#include "text/json.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <cmath>

namespace callsign::driver {
namespace {

/// "val.loss" may be a key, or a path of keys.
const Value* find_nested(const Dict& dict, const std::string& name) {
  const Value* found = dict.find(name);
  for (std::size_t dot = 0;
       found == nullptr && (dot = name.find('.', dot + 1)) != std::string::npos;) {
    const Value* outer = dict.find(name.substr(0, dot));
    found = outer != nullptr && outer->kind() == Value::Kind::dict
                ? find_nested(*outer->get_if<Dict>(), name.substr(dot + 1))
                : nullptr;
  }
  return found;
}

/// A result that is a sequence has the metrics in order, and any other that is not a dict is the
/// first.
Dict result_by_name(const SweepFile& file, const Value& result) {
  const Value plain = file.metrics.size() > 1 && result.kind() == Value::Kind::tensor &&
                              result.as<Tensor>().size() == std::ssize(file.metrics)
                          ? parse_json(to_json(result)).value_or(Value())
                          : result;
  const List* items = file.metrics.size() > 1 ? plain.items() : nullptr;
  if (items != nullptr && items->size() != file.metrics.size()) {
    throw SignatureMismatch(fmt::format("the result has {}, and the sweep has {}",
                                        counted(items->size(), "item"),
                                        counted(file.metrics.size(), "metric")));
  }
  Dict named;
  for (std::size_t at = 0; items != nullptr && at < items->size(); ++at) {
    named.set(file.metrics[at].name, (*items)[at]);
  }
  if (items == nullptr) {
    named.set(file.metric().name, result);
  }
  return named;
}

[[noreturn]] void refuse_missing(const SweepFile& file, const std::string& name,
                                 const Value& result) {
  const bool is_metric = std::ranges::count(file.metrics, name, &Metric::name) > 0;
  const std::string problem =
      is_metric ? fmt::format("the result has no metric \"{}\"", name)
                : fmt::format("the result has no \"{}\", which has a constraint", name);
  const auto* dict = result.get_if<Dict>();
  if (dict == nullptr) {
    throw SignatureMismatch(problem + "; return a dict that has it, or report it");
  }
  Words keys;
  for (const Dict::Entry& entry : *dict) {
    keys.push_back(detail::quote_key(entry.first));
  }
  throw SignatureMismatch(fmt::format("{}; {}", problem,
                                      keys.empty()
                                          ? "it is empty. A program must print its metrics as "
                                            "JSON lines, or have a pattern for them"
                                          : "its keys are: " + abridge(join(keys), 400)));
}

}  // namespace

Values values_of_trial(const SweepFile& file, const Trial& trial, const Value& result,
                       const Values& latest) {
  const auto* dict = result.get_if<Dict>();
  const Dict named = dict != nullptr ? Dict() : result_by_name(file, result);
  Values values;
  for (const std::string& name : file.judged_names()) {
    const Value* given = find_nested(dict != nullptr ? *dict : named, name);
    given = given != nullptr || latest.contains(name) ? given : trial.user_attrs.find(name);
    std::optional<Value> found = given != nullptr ? fit_scalar(*given, DType::f64) : std::nullopt;
    // A metric that is there but is no number, such as None, says that the trial went wrong.
    const bool is_elsewhere =
        !found && (given == nullptr || (dict == nullptr && result.kind() != Value::Kind::str));
    if (is_elsewhere && latest.contains(name)) {
      found = latest.at(name);
    }
    if (!found && given != nullptr) {
      throw SignatureMismatch(
          fmt::format("the metric {} must be a number, not {}", name, given->describe()));
    }
    if (!found) {
      refuse_missing(file, name, result);
    }
    if (!std::isfinite(values[name] = found->as<double>())) {
      // This gives `divergence_error`.
      throw TaskFailed(fmt::format("the metric {} is {}", name, values[name]));
    }
  }
  return values;
}

Values values_so_far(const SweepFile& file, const Values& latest) {
  Values values;
  for (const std::string& name : file.judged_names()) {
    if (const auto found = latest.find(name);
        found != latest.end() && std::isfinite(found->second)) {
      values.insert(*found);
    }
  }
  return values;
}

}  // namespace callsign::driver
