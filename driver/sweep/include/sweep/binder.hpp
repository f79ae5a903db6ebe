#pragma once

#include "signature/signature.hpp"
#include "study/sweep_file.hpp"

#include <callsign/study.hpp>

namespace callsign::driver {

/// Turns a trial's parameters into the function's arguments.
class Binder {
 public:
  Binder(const SweepFile& file, const Signature& signature, Dict inputs);

  /// Throws SignatureMismatch.
  List bind(const Dict& params, std::uint32_t seed) const;
  /// For a sweep with no parameters: the function gets an object with the methods of an Optuna
  /// trial. If the parameters are `exact`, it takes them even outside their ranges.
  List bind_object(const Trial& trial, bool is_exact) const;
  /// Tries each listed value, and the ends and the inside of each range. Throws SignatureMismatch
  /// or BadFile, with the line.
  void check_all() const;

 private:
  std::string object_parameter() const;
  std::string parameter_for(const std::string& name) const;
  Dict point_with(std::size_t dimension, const Value& value) const;
  void check(const Dict& params) const;
  std::string place_of(std::string_view message) const;

  const SweepFile& file_;
  const Signature& signature_;
  Dict inputs_;
  bool gathers_rest_;
  bool passes_seed_;
};

}  // namespace callsign::driver
