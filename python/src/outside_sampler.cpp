#include "outside_sampler.hpp"

#include "gil.hpp"
#include "values.hpp"

#include <cmath>

namespace callsign::python {
namespace {

using driver::Dimension;
using driver::Distribution;
using Family = Distribution::Family;

/// Presents a dimension to Optuna as choices, as a range of values, or else as a range of positions
/// from 0 to 1.
class Range {
 public:
  explicit Range(const Dimension& dimension)
      : dimension_(dimension), source_(dimension.distribution) {
    has_plain_choices_ = std::ranges::all_of(
        source_.values, [](const Value& value) { return value.kind() <= Value::Kind::str; });
  }

  Dict describe() const {
    Dict range{{"name", dimension_.name()}};
    if (source_.family == Family::listed) {
      List choices = source_.values;
      for (std::size_t at = 0; at < choices.size() && !has_plain_choices_; ++at) {
        choices[at] = at;
      }
      range.set("choices", choices);
    } else if (source_.family == Family::integers) {
      range.set("integers", List{source_.first, source_.grid_value(source_.count - 1)});
    } else {
      range.set("is_position", !is_direct());
      range.set("floats",
                is_direct() ? List{source_.a, source_.b, source_.is_log} : List{0.0, 1.0, false});
    }
    return range;
  }

  Value from_outside(const Value& given) const {
    if (source_.family == Family::listed && !has_plain_choices_) {
      return source_.values.at(given.as<std::size_t>());
    }
    return source_.family <= Family::integers || is_direct() ? given
                                                             : source_.at(given.as<double>());
  }

  Value to_outside(const Value& value) const {
    if (source_.family == Family::listed && !has_plain_choices_) {
      return to_value(source_.grid_index(value));
    }
    return source_.family <= Family::integers || is_direct() ? value
                                                             : to_value(source_.position_of(value));
  }

 private:
  bool is_direct() const { return source_.family == Family::uniform && source_.step == 0; }

  const Dimension& dimension_;
  const Distribution& source_;
  bool has_plain_choices_;
};

class OutsideSampler final : public driver::Sampler {
 public:
  OutsideSampler(std::shared_ptr<nb::object> adapter, const driver::SweepFile& file)
      : adapter_(std::move(adapter)), file_(file) {
    const nb::gil_scoped_acquire gil;
    List ranges;
    for (const Dimension& dimension : file.space.dimensions) {
      ranges.emplace_back(ranges_.emplace_back(dimension).describe());
    }
    List goals;
    for (const driver::Metric& metric : file.metrics) {
      goals.emplace_back(metric.maximize ? "maximize" : "minimize");
    }
    adapter_->attr("begin")(to_python(ranges), to_python(goals));
  }

  std::optional<Dict> propose(const driver::History& history) override {
    const nb::gil_scoped_acquire gil;
    for (; points_seen_ < history.size(); ++points_seen_) {
      if (!has_proposed_ && !history[points_seen_].position.empty()) {
        adapter_->attr("replay")(points_seen_, settings_of(history[points_seen_]));
      }
      if (!tell(points_seen_, history[points_seen_])) {
        untold_.push_back(points_seen_);
      }
    }
    has_proposed_ = true;
    std::erase_if(untold_, [&](std::size_t number) { return tell(number, history[number]); });
    if (!nb::cast<bool>(adapter_->attr("ask")(history.size()))) {
      return std::nullopt;
    }
    return file_.space.build([&](std::size_t index) {
      const Distribution& source = file_.space.dimensions[index].distribution;
      return source.is_constant() ? source.at(0.5)
                                  : ranges_[index].from_outside(from_python(
                                        adapter_->attr("suggest")(history.size(), index),
                                        "a suggestion", Elements::borrowed));
    });
  }

 private:
  nb::object settings_of(const driver::Point& point) const {
    Dict settings;
    for (const std::size_t index : file_.space.searched()) {
      if (const Value* value = file_.space.dimensions[index].find_in(*point.params);
          value != nullptr && !std::isnan(point.position[index])) {
        settings.set(static_cast<std::int64_t>(index), ranges_[index].to_outside(*value));
      }
    }
    return to_python(settings);
  }

  /// Reports the point to the adapter if it has ended. Returns whether it has.
  bool tell(std::size_t number, const driver::Point& point) const {
    if (point.position.empty() || !point.has_ended()) {
      return point.has_ended();
    }
    List values;
    for (std::size_t at = 0; at < point.losses.size(); ++at) {
      values.emplace_back(file_.metrics[at].loss_of(point.losses[at]));
    }
    adapter_->attr("tell")(number, settings_of(point), driver::name_of(point.state),
                           to_python(values), to_python(to_value(point.excesses)), point.progress);
    return true;
  }

  std::shared_ptr<nb::object> adapter_;
  const driver::SweepFile& file_;
  std::vector<Range> ranges_;
  bool has_proposed_ = false;
  std::size_t points_seen_ = 0;
  std::vector<std::size_t> untold_;
};

}  // namespace

driver::StudyState::MakeSampler outside_sampler(nb::handle adapter) {
  return [held = hold(adapter)](const driver::SweepFile& file) {
    return std::make_unique<OutsideSampler>(held, file);
  };
}

}  // namespace callsign::python
