#pragma once

#include "wire/value_codec.hpp"

#include <set>

namespace callsign {

/// What a value adds to the key of a cached call.
struct ValueSummary {
  /// Equal values have the same, however they were made.
  std::string digest{};
  /// The paths inside it.
  std::set<std::string> paths{};
  /// The registered functions that its estimators hold.
  std::set<std::string> functions{};

  /// Adds the other's paths and functions.
  void include(const ValueSummary& other);
};

/// A Ref to one of these stands for a value that only its summary is known of.
struct SummarizedValue final : detail::Referent {
  explicit SummarizedValue(ValueSummary of_value) : summary(std::move(of_value)) {}

  ValueSummary summary;
};

/// Empty if the value has any other Ref in it.
std::optional<ValueSummary> summarize(const Value& value);

/// The same paths as `summarize` finds, without reading any tensor.
void add_paths_in(const Value& value, std::set<std::string>& paths);

}  // namespace callsign
