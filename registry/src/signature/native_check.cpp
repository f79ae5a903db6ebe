#include "signature/native_check.hpp"

#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace callsign {
namespace {

using detail::NativeType;
using Kind = Type::Kind;

enum class Flow {
  /// The C++ type must hold every value of the signature's type.
  must_hold,
  /// Each value is checked at run time, so the C++ type need only overlap the signature's.
  checked_later,
};

bool is_integer(DType dtype) { return dtype >= DType::i8 && dtype <= DType::u64; }
bool is_real(DType dtype) { return dtype >= DType::f16 && dtype <= DType::f64; }

bool holds(DType wide, DType narrow) {
  if (is_integer(wide) && is_integer(narrow)) {
    return wide == narrow ||
           (dtype_size(wide) > dtype_size(narrow) && (wide <= DType::i64 || narrow >= DType::u8));
  }
  return wide == narrow ||
         (is_real(wide) && is_real(narrow) && dtype_size(wide) > dtype_size(narrow));
}

std::string describe(const NativeType& native) {
  constexpr std::array names{
      "any", "none",     "",     "str",   "bytes", "dtype",          "tensor",
      "",    "optional", "list", "tuple", "dict",  "a tagged value", "table"};
  std::vector<std::string> parts;
  for (std::uint32_t at = 0; at < native.count; ++at) {
    if (native.kind == NativeType::Kind::tensor) {
      parts.push_back(
          native.extents[at] == detail::any_extent ? "_" : std::to_string(native.extents[at]));
    } else {
      parts.push_back(describe(*native.items[at]));
    }
  }
  const std::string name = names.at(static_cast<std::size_t>(native.kind));
  const bool bracketed = !parts.empty() || native.kind == NativeType::Kind::tensor;
  return (name.empty() ? dtype_name(native.dtype) : name) +
         (bracketed ? "[" + join(parts, ",") + "]" : "");
}

class Comparison {
 public:
  Comparison(const Signature& signature, const Bindings& bindings, Flow flow, bool receives)
      : signature_(signature),
        bindings_(bindings),
        strict_(flow == Flow::must_hold),
        receives_(receives) {}

  bool agrees(const NativeType& native, const Type& type) const {
    using Native = NativeType::Kind;
    if (native.kind == Native::any || type.kind == Kind::any) {
      return native.kind == Native::any || !strict_;
    }
    if (native.kind == Native::optional) {
      return agrees(*native.items[0], type.kind == Kind::optional ? type.items[0] : type);
    }
    if (type.kind == Kind::optional) {
      return !receives_ && (native.kind == Native::none || agrees(native, type.items[0]));
    }
    switch (native.kind) {
      case Native::none:
        return type.kind == Kind::none;
      case Native::scalar:
        return type.kind == Kind::scalar && scalar_agrees(native.dtype, type);
      case Native::str:
        return type.kind == Kind::str || type.kind == Kind::dtype;
      case Native::bytes:
        return type.kind == Kind::bytes;
      case Native::dtype:
        return type.kind == Kind::dtype;
      case Native::any_tensor:
        return type.kind == Kind::tensor;
      case Native::tensor:
        return type.kind == Kind::tensor && tensor_agrees(native, type);
      case Native::list:
        return (type.kind == Kind::list || type.kind == Kind::tuple) &&
               (type.open ? agrees(*native.items[0], item_type(type, 0))
                          : all_agree(*native.items[0], type.items));
      case Native::tuple:
        return type.kind == Kind::tuple && (type.open ? !strict_ : each_agrees(native, type));
      case Native::dict:
        return type.kind == Kind::record ? agrees(*native.items[0], Type{Kind::str}) &&
                                               all_agree(*native.items[1], type.items)
                                         : type.kind == Kind::dict && each_agrees(native, type);
      case Native::tagged:
      case Native::table:
        return type.kind == Kind::tagged && (native.kind == Native::tagged || type.tag == "table");
      default:
        return false;
    }
  }

 private:
  template <class Test>
  bool dtypes_agree(const Type& type, const Test& test) const {
    const std::vector<DType> dtypes = possible_dtypes(signature_, bindings_, type);
    if (dtypes.empty()) {
      return !strict_;
    }
    return strict_ ? std::ranges::all_of(dtypes, test) : std::ranges::any_of(dtypes, test);
  }

  bool scalar_agrees(DType ours, const Type& type) const {
    return dtypes_agree(type, [&](DType theirs) {
      const bool same_family =
          is_integer(ours) == is_integer(theirs) && is_real(ours) == is_real(theirs);
      return receives_ ? holds(ours, theirs) : same_family && theirs < DType::c64;
    });
  }

  bool tensor_agrees(const NativeType& native, const Type& type) const {
    if (!dtypes_agree(type, [&](DType dtype) { return dtype == native.dtype; })) {
      return false;
    }
    if (type.open) {
      return !strict_ && native.count >= type.dimensions.size();
    }
    return std::equal(type.dimensions.begin(), type.dimensions.end(), native.extents,
                      native.extents + native.count, [&](const Dimension& dimension, Index ours) {
                        const Index theirs = dimension.name.empty()
                                                 ? dimension.fixed
                                                 : bindings_.get(dimension.variable);
                        return ours == detail::any_extent || ours == theirs ||
                               (theirs == detail::any_extent && !strict_);
                      });
  }

  bool all_agree(const NativeType& native, const std::vector<Type>& types) const {
    return std::ranges::all_of(types, [&](const Type& type) { return agrees(native, type); });
  }

  bool each_agrees(const NativeType& native, const Type& type) const {
    return std::equal(
        type.items.begin(), type.items.end(), native.items, native.items + native.count,
        [&](const Type& item, const NativeType* ours) { return agrees(*ours, item); });
  }

  const Signature& signature_;
  const Bindings& bindings_;
  bool strict_;
  bool receives_;
};

}  // namespace

void check_native_types(const Signature& signature, const NativeType& types, Side side,
                        const Bindings& bindings) {
  const auto refuse = [&](const std::string& problem) {
    throw SignatureMismatch(signature.text() + "\n  " + problem);
  };
  const auto disagreement = [](const Type& type, const NativeType& native) {
    return fmt::format("the signature says {}, but the C++ type is {}", type_text(type),
                       describe(native));
  };
  const bool is_function = side == Side::function;
  const std::vector<Parameter>& parameters = signature.parameters;
  const std::size_t count = types.count - 1;
  const auto may_be_left_out = [&](const Parameter& parameter) {
    return !is_function && parameter.default_value;
  };
  if (count > parameters.size() || !std::all_of(parameters.begin() + static_cast<Index>(count),
                                                parameters.end(), may_be_left_out)) {
    refuse(fmt::format("the signature has {}, but the C++ function has {}",
                       counted(parameters.size(), "parameter"), count));
  }
  const Comparison inward(signature, bindings, is_function ? Flow::must_hold : Flow::checked_later,
                          is_function);
  for (std::size_t at = 0; at < count; ++at) {
    if (!is_function && parameters[at].gathers != Parameter::Gathers::nothing) {
      refuse("a typed handle can't give *args or **kwargs; call it with submit()");
    }
    if (!inward.agrees(*types.items[at + 1], parameters[at].whole_type())) {
      refuse(fmt::format("parameter {}: {}", parameters[at].name,
                         disagreement(parameters[at].whole_type(), *types.items[at + 1])));
    }
  }
  if (signature.yields() && is_function) {
    if (types.items[0]->kind != NativeType::Kind::none) {
      refuse("a stream's function returns void, and gives each item to callsign::context().yield");
    }
  } else if (!Comparison(signature, bindings, Flow::checked_later, !is_function)
                  .agrees(*types.items[0], signature.result)) {
    refuse("result: " + disagreement(signature.result, *types.items[0]));
  }
}

}  // namespace callsign
