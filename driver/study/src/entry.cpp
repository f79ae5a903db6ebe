#include "study/entry.hpp"

#include "signature/check.hpp"
#include "text/cell.hpp"
#include "text/utf8.hpp"
#include "text/wording.hpp"

#include <algorithm>

namespace callsign::driver {
namespace {

void add_scalars(const std::string& name, const Value& value, Dict& scalars) {
  constexpr std::size_t longest_text = 1000;
  const std::string prefix = name.empty() ? "" : name + ".";
  if (scalars.size() == bounds::max_result_columns) {
    return;
  }
  if (const auto* dict = value.get_if<Dict>()) {
    for (const auto& [key, item] : *dict) {
      const auto* text = std::get_if<std::string>(&key);
      add_scalars(prefix + (text != nullptr ? *text : detail::quote_key(key)), item, scalars);
    }
  } else if (const auto* tuple = value.get_if<Tuple>()) {
    for (std::size_t at = 0; at < tuple->items.size(); ++at) {
      add_scalars((name.empty() ? "result." : prefix) + std::to_string(at), tuple->items[at],
                  scalars);
    }
  } else if (const auto* text = value.get_if<std::string>()) {
    scalars.set(name, mend_utf8(abridge(*text, longest_text)));
  } else if (const auto* tagged = value.get_if<Tagged>();
             tagged != nullptr && tagged->content().kind() == Value::Kind::str) {
    add_scalars(name, tagged->content(), scalars);
  } else if (value.kind() == Value::Kind::tensor) {
    for (const DType dtype : {DType::boolean, DType::i64, DType::f64}) {
      if (std::optional<Value> scalar = fit_scalar(value, dtype)) {
        scalars.set(name, std::move(*scalar));
        break;
      }
    }
  } else if (value.kind() <= Value::Kind::real && !value.is_none()) {
    scalars.set(name, value);
  }
}

}  // namespace

std::vector<Trial> StudyContents::lineage_of(std::uint64_t number) const {
  std::vector<Trial> lineage;
  for (std::optional<std::uint64_t> at = number; at; at = entries[*at].trial.parent) {
    if (Trial trial = with_reports(entries[*at].trial); !trial.reports.empty()) {
      lineage.push_back(std::move(trial));
    }
  }
  std::ranges::reverse(lineage);
  return lineage;
}

Ending ending_of(const Trial& trial) {
  if (trial.state != TrialState::failed) {
    return Ending::worked;
  }
  return trial.error.starts_with(divergence_error) ? Ending::diverged : Ending::error;
}

Dict scalars_of(const Value& result) {
  const bool has_parts = result.kind() == Value::Kind::dict || result.kind() == Value::Kind::tuple;
  Dict scalars;
  add_scalars(has_parts ? "" : "result", result, scalars);
  if (scalars.empty() && !has_parts && !result.is_none()) {
    const bool is_short =
        result.items() != nullptr && result.items()->size() <= 8 &&
        std::all_of(result.items()->begin(), result.items()->end(),
                    [](const Value& item) { return item.kind() <= Value::Kind::str; });
    scalars.set("result", is_short ? cell(result) : result.describe());
  }
  return scalars;
}

Dict as_dict(const TaskRecord& record) {
  return {{"worker", record.worker},
          {"attempts", record.attempts},
          {"run_time", record.run_time.count()},
          {"kernel", record.kernel != KernelOrigin::none ? Value(name_of(record.kernel)) : Value()},
          {"kernel_time", record.kernel_time.count()},
          {"cached", record.cached}};
}

}  // namespace callsign::driver
