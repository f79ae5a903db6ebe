#include "signature/constants.hpp"

#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

namespace callsign {
namespace {

using Sort = KernelConstant::Sort;

std::optional<KernelConstant> find_constant(const Signature& signature, const std::string& name) {
  const Parameter* parameter = signature.find_parameter(name);
  if (const VariableIndex variable = signature.find_variable(name); variable != no_variable) {
    const bool is_dtype = !signature.variables[static_cast<std::size_t>(variable)].dtypes.empty();
    const bool is_static = parameter != nullptr && parameter->is_static;
    return {{name, is_dtype ? Sort::dtype : (is_static ? Sort::integer : Sort::dimension), variable,
             0}};
  }
  if (parameter == nullptr) {
    return std::nullopt;
  }
  if (!parameter->is_static) {
    throw SignatureMismatch(
        fmt::format("{}\n  the kernel is compiled for the parameter {}, so mark that one static",
                    signature.text(), name));
  }
  const Sort scalar = parameter->type.dtype == DType::boolean ? Sort::boolean : Sort::integer;
  return {{name, parameter->type.kind == Type::Kind::dtype ? Sort::dtype : scalar, no_variable,
           static_cast<std::size_t>(parameter - signature.parameters.data())}};
}

Index value_in_call(const KernelConstant& constant, const Signature& signature,
                    const Bindings& bindings, const List& arguments) {
  if (constant.variable != no_variable) {
    // An unbound dimension is a run-time one. An unbound dtype is the first that is allowed.
    const std::vector<DType>& dtypes =
        signature.variables[static_cast<std::size_t>(constant.variable)].dtypes;
    const Index bound = bindings.get(constant.variable);
    return bound == Bindings::unbound && !dtypes.empty() ? static_cast<Index>(dtypes.front())
                                                         : bound;
  }
  const Value& argument = arguments[constant.parameter];
  if (argument.get_if<Ref>() != nullptr) {
    return Bindings::unbound;  // Happens only in a driver, where a variant is just a hint.
  }
  if (constant.sort == Sort::dtype) {
    return static_cast<Index>(argument.as<DType>());
  }
  return constant.sort == Sort::boolean ? Index{argument.as<bool>()} : argument.as<Index>();
}

}  // namespace

std::string KernelConstant::describe(Index value) const {
  if (sort == Sort::dtype) {
    return dtype_name(static_cast<DType>(value));
  }
  if (sort == Sort::boolean) {
    return value != 0 ? "true" : "false";
  }
  return sort == Sort::dimension && value == detail::any_extent ? "_" : std::to_string(value);
}

KernelConstants::KernelConstants(const Signature& signature,
                                 const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    const auto is_same = [&](const KernelConstant& other) { return other.name == name; };
    if (std::optional<KernelConstant> constant = find_constant(signature, name);
        constant && std::ranges::none_of(all_, is_same)) {
      all_.push_back(std::move(*constant));
    }
  }
}

KernelConstants KernelConstants::used_by(const Signature& signature, std::string_view instance) {
  const auto is_letter = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_';
  };
  std::vector<std::string> words;
  const auto* const end = instance.end();
  for (const auto* at = instance.begin(); (at = std::find_if(at, end, is_letter)) != end;) {
    const auto* const word_end = std::find_if_not(at, end, is_letter);
    const std::string_view rest(word_end, end);
    const Parameter* parameter = signature.find_parameter({at, word_end});
    // The C++ function may have the same name as one of its non-static parameters.
    const bool is_function = parameter != nullptr && !parameter->is_static &&
                             signature.find_variable(parameter->name) == no_variable &&
                             (rest.empty() || rest.starts_with('<'));
    if (!std::string_view(instance.begin(), at).ends_with("::") && !rest.starts_with("::") &&
        !is_function) {
      words.emplace_back(at, word_end);
    }
    at = word_end;
  }
  return {signature, words};
}

Variant KernelConstants::of_call(const Signature& signature, const Bindings& bindings,
                                 const List& arguments) const {
  Variant variant;
  variant.reserve(all_.size());
  for (const KernelConstant& constant : all_) {
    variant.push_back(value_in_call(constant, signature, bindings, arguments));
  }
  return variant;
}

Bindings KernelConstants::bindings_of(const Variant& variant) const {
  Bindings bindings;
  for (std::size_t at = 0; at < all_.size(); ++at) {
    if (all_[at].variable != no_variable) {
      bindings.bind(all_[at].variable, variant[at]);
    }
  }
  return bindings;
}

bool KernelConstants::serves(const Variant& variant, const Variant& exact) const {
  for (std::size_t at = 0; at < all_.size(); ++at) {
    if (variant[at] != exact[at] &&
        (all_[at].sort != Sort::dimension || variant[at] != detail::any_extent)) {
      return false;
    }
  }
  return true;
}

std::string KernelConstants::describe(const Variant& variant) const {
  std::vector<std::string> parts;
  for (std::size_t at = 0; at < all_.size(); ++at) {
    parts.push_back(all_[at].name + " = " + all_[at].describe(variant[at]));
  }
  return join(parts);
}

}  // namespace callsign
