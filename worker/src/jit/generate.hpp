// The only C++ that Callsign writes: a few lines behind a module's preprocessed source. Nothing
// from a call reaches them but checked integers, booleans and dtypes.
#pragma once

#include "signature/check.hpp"

#include <string>
#include <vector>

namespace callsign::worker {

/// Exports the module's entry point.
std::string module_trailer();

/// A kernel's instance, such as "matmul<T, m, k, n>", tied to its signature.
class KernelTemplate {
 public:
  /// One value for each name that the instance uses: an integer, a bool or a dtype's number.
  using Variant = std::vector<Index>;

  /// `signature` must outlive this. Throws BadFile if the instance uses a parameter that isn't
  /// static.
  KernelTemplate(const Signature& signature, std::string instance);

  Variant variant_for(const Bindings& bindings, const List& arguments) const;
  /// The variables that a variant has as constants.
  Bindings bindings_of(const Variant& variant) const;

  /// Exports an entry point that declares just this variant.
  std::string trailer(const Variant& variant) const;
  /// "matmul<T, m> with T = f32, m = 3".
  std::string describe(const Variant& variant) const;

 private:
  struct Name {
    enum class Sort { integer, boolean, dtype };

    std::string text;
    Sort sort;
    VariableIndex variable;
    std::size_t parameter;  ///< If it is no variable.
  };

  void add_name(const std::string& word);

  const Signature& signature_;
  std::string instance_;
  std::vector<Name> names_;
};

}  // namespace callsign::worker
