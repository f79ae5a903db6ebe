#include "signature/check.hpp"

#include "elements.hpp"
#include "signature/columns.hpp"
#include "text/json.hpp"
#include "text/wording.hpp"
#include "wire/value_codec.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign {
namespace {

using Kind = Type::Kind;

/// Unwinds out of a nested value, collecting the path to it on the way.
struct Mismatch {
  std::string problem;
  std::string advice{};
  std::string path{};
};

std::string describe(const Value& value) {
  constexpr std::size_t longest_shown = 40;
  const Value::Kind kind = value.kind();
  if (kind >= Value::Kind::boolean && kind <= Value::Kind::str) {
    return value.describe() + " " + abridge(to_json(value), longest_shown);
  }
  return value.items() != nullptr
             ? fmt::format("a {} of {}", value.describe(), value.items()->size())
             : value.describe();
}

/// The number in a tensor of rank 0, which is how array libraries return one.
std::optional<Value> sole_number(const Tensor& tensor) {
  return with_element_type(tensor.dtype(), [&]<class T>(T /*tag*/) -> std::optional<Value> {
    if constexpr (detail::Scalar<T>) {
      if (tensor.rank() == 0) {
        return Value(*static_cast<const T*>(tensor.data()));
      }
    }
    return std::nullopt;
  });
}

/// Whether `name` is a dtype. NumPy's long names, such as "float32", are rewritten to ours.
bool fits_dtype(std::string& name) {
  constexpr std::array<std::pair<std::string_view, const char*>, 5> families{
      {{"int", "i"}, {"uint", "u"}, {"float", "f"}, {"bfloat", "bf"}, {"complex", "c"}}};
  for (const auto& [theirs, ours] : families) {
    if (name.starts_with(theirs) && detail::parse_dtype(ours + name.substr(theirs.size()))) {
      name = ours + name.substr(theirs.size());
    }
  }
  return detail::parse_dtype(name).has_value();
}

/// The commonest cases, in which nothing is converted or bound.
bool is_exactly(const Value& value, const Type& type) {
  return type.kind == Kind::any ||
         (type.kind == Kind::scalar && type.variable == no_variable &&
          ((type.dtype == DType::i64 && value.kind() == Value::Kind::integer) ||
           (type.dtype == DType::f64 && value.kind() == Value::Kind::real)));
}

class Checker {
 public:
  Checker(const Signature& signature, Bindings& bindings)
      : signature_(signature), bindings_(bindings) {}

  void check(Value& value, const Type& type) {
    if (const auto* ref = value.get_if<Ref>()) {
      if (without_optional(type).tag == detail::ref_tag) {
        value = Tagged(detail::ref_tag, *ref);
        return;
      }
      // Check a copy, if the value is known. The worker checks it again, and does any conversion.
      if (const Value* known =
              type.kind != Kind::any ? detail::RefAccess::referent(*ref)->known() : nullptr) {
        Value copy = *known;
        check(copy, type);
      }
      return;
    }
    if (is_exactly(value, type)) {
      return;
    }
    const Bindings before = bindings_;
    if (!fits(value, type)) {
      bindings_ = before;
      throw Mismatch{
          fmt::format("expected {}{}, got {}", type_text(type), bound_names(type), describe(value)),
          advice(value, type)};
    }
  }

  void check_parameter(Value& value, const Parameter& parameter) {
    parameter.gathers == Parameter::Gathers::nothing ? check(value, parameter.type)
                                                     : check(value, parameter.whole_type());
    if (parameter.variable == no_variable || value.kind() == Value::Kind::reference) {
      return;
    }
    const Index earlier = bindings_.get(parameter.variable);
    const bool is_dtype = parameter.type.kind == Kind::dtype;
    if (is_dtype ? !bind_dtype(parameter.variable, value.as<DType>())
                 : detail::fit_number<Index>(value).value_or(-1) < 0 ||
                       !bindings_.bind(parameter.variable, value.as<Index>())) {
      const std::string wanted = is_dtype ? "one of the dtypes that it is constrained to"
                                          : "a size, which can't be negative";
      throw Mismatch{
          fmt::format("expected {}, got {}",
                      earlier == Bindings::unbound ? wanted : binding_text(parameter.variable),
                      describe(value))};
    }
  }

 private:
  const Variable& variable(VariableIndex index) const {
    return signature_.variables[static_cast<std::size_t>(index)];
  }

  bool fits(Value& value, const Type& type) {
    switch (type.kind) {
      case Kind::any:
        return true;
      case Kind::none:
        return value.is_none();
      case Kind::scalar:
        return fits_scalar(value, type);
      case Kind::str:
        return value.kind() == Value::Kind::str;
      case Kind::bytes:
        return value.kind() == Value::Kind::bytes;
      case Kind::dtype:
        return value.kind() == Value::Kind::str && fits_dtype(*value.get_if<std::string>());
      case Kind::tensor:
        return value.kind() == Value::Kind::tensor ? fits_tensor(*value.get_if<Tensor>(), type)
                                                   : fits_array(value, type);
      case Kind::optional:
        return value.is_none() || fits(value, type.items[0]);
      case Kind::list:
      case Kind::tuple:
        return value.items() != nullptr && fits_items(value, type);
      case Kind::dict:
      case Kind::record:
        return value.kind() == Value::Kind::dict ? fits_dict(*value.get_if<Dict>(), type)
                                                 : fits_tagged_dict(value, type);
      case Kind::tagged:
        return fits_tagged(value, type);
      case Kind::stream:
        break;
    }
    return false;
  }

  bool bind_dtype(VariableIndex index, DType dtype) {
    const std::vector<DType>& allowed = variable(index).dtypes;
    return std::ranges::find(allowed, dtype) != allowed.end() &&
           bindings_.bind(index, static_cast<Index>(dtype));
  }

  bool fits_as(Value& value, DType dtype, const Type& type) {
    std::optional<Value> number = fit_scalar(value, dtype);
    if (!number || (type.variable != no_variable && !bind_dtype(type.variable, dtype))) {
      return false;
    }
    value = std::move(*number);
    return true;
  }

  bool fits_scalar(Value& value, const Type& type) {
    if (type.dtype) {
      return fits_as(value, *type.dtype, type);
    }
    // Bind a free variable to the number's own dtype if allowed, or else to the first that fits.
    const std::vector<DType>& allowed = variable(type.variable).dtypes;
    return fits_as(value, value.kind() == Value::Kind::integer ? DType::i64 : DType::f64, type) ||
           std::ranges::any_of(allowed, [&](DType dtype) { return fits_as(value, dtype, type); });
  }

  bool fits_tensor(const Tensor& tensor, const Type& type) {
    return (!type.dtype || type.dtype == tensor.dtype()) &&
           (type.variable == no_variable || bind_dtype(type.variable, tensor.dtype())) &&
           fits_shape(tensor.shape(), type);
  }

  /// An array of strings, dates, objects and so on is a tensor, if the type names no dtype.
  bool fits_array(const Value& value, const Type& type) {
    const auto* tagged = value.get_if<Tagged>();
    return tagged != nullptr &&
           (tagged->tag() == "array" || tagged->tag() == "objects" || tagged->tag() == "masked") &&
           !type.dtype && type.variable == no_variable &&
           fits_shape(tagged->content().at("shape").as<Shape>(), type);
  }

  bool fits_tagged(Value& value, const Type& type) {
    if (is_text_tag(type.tag) ? value.kind() == Value::Kind::str
        : type.tag == "set"   ? value.items() != nullptr
                              : type.tag == "namespace" && value.kind() == Value::Kind::dict) {
      value = Tagged(type.tag, std::move(value));
    }
    Value* content = value.content_of(
        type.tag == "set" && value.describe() == "frozenset" ? "frozenset" : type.tag);
    if (content != nullptr && type.tag == "set") {
      return content->items() != nullptr &&
             fits_items(*content, {.kind = Kind::list, .items = type.items});
    }
    if (content != nullptr && !type.fields.empty()) {
      const auto fits_object = [&](Value item, const Type& wanted) { return fits(item, wanted); };
      if (const std::string problem = columns_problem(value, type, fits_object); !problem.empty()) {
        throw Mismatch{problem};
      }
    }
    return content != nullptr;
  }

  /// For a pydantic model, or a dict whose keys are not all ints and strs.
  bool fits_tagged_dict(Value& value, const Type& type) {
    if (Value* model = value.content_of("model");
        model != nullptr && model->at("fields").kind() == Value::Kind::dict) {
      // A subclass may add fields, and pydantic doesn't check a default of None.
      Dict& fields = *model->get_if<Dict>()->find("fields")->get_if<Dict>();
      for (std::size_t at = 0; at < type.fields.size(); ++at) {
        Value* item = fields.find(type.fields[at]);
        if (item == nullptr ? !type.is_optional_field(type.fields[at])
                            : !item->is_none() && !fits(*item, type.items[at])) {
          return false;
        }
      }
      return true;
    }
    Value* pairs = type.kind == Kind::dict ? value.content_of("mapping") : nullptr;
    return pairs != nullptr &&
           fits(*pairs,
                {.kind = Kind::list, .items = {{.kind = Kind::tuple, .items = type.items}}});
  }

  bool fits_shape(const Shape& shape, const Type& type) {
    if (type.open ? shape.size() < type.dimensions.size()
                  : shape.size() != type.dimensions.size()) {
      return false;
    }
    return std::equal(type.dimensions.rbegin(), type.dimensions.rend(), shape.rbegin(),
                      [&](const Dimension& dimension, Index extent) {
                        return dimension.variable != no_variable
                                   ? bindings_.bind(dimension.variable, extent)
                                   : dimension.fixed == detail::any_extent ||
                                         dimension.fixed == extent;
                      });
  }

  bool fits_items(Value& value, const Type& type) {
    List& items = *value.items();
    const bool is_list = type.kind == Kind::list;
    if (!is_list && !type.open && items.size() != type.items.size()) {
      return false;
    }
    for (std::size_t at = 0; at < items.size() && !type.items.empty(); ++at) {
      check_inside(items[at], item_type(type, at), static_cast<Index>(at));
    }
    value = is_list ? Value(std::move(items)) : Value(Tuple{std::move(items)});
    return true;
  }

  bool fits_dict(Dict& dict, const Type& type) {
    for (const Dict::Entry& entry : dict) {
      check_inside(*dict.find(entry.first), checked_entry_type(entry.first, type), entry.first);
    }
    for (const std::string& field : type.fields) {
      if (dict.find(field) == nullptr && !type.is_optional_field(field)) {
        throw Mismatch{
            fmt::format("expected {}, got a dict with no key \"{}\"", type_text(type), field)};
      }
    }
    return true;
  }

  const Type& checked_entry_type(const Key& key, const Type& type) {
    if (type.kind == Kind::dict) {
      Value checked = detail::key_value(key);
      if (fits(checked, type.items[0])) {
        return type.items[1];
      }
    } else if (const Type* field = field_type(type, key)) {
      return *field;
    }
    throw Mismatch{fmt::format("expected {}, got a dict with the key {}", type_text(type),
                               abridge(detail::quote_key(key), 80))};
  }

  void check_inside(Value& value, const Type& type, const Key& key) {
    try {
      check(value, type);
    } catch (Mismatch& mismatch) {
      mismatch.path.insert(0, "[" + detail::quote_key(key) + "]");
      throw;
    }
  }

  std::string binding_text(VariableIndex index) const {
    const Index value = bindings_.get(index);
    return variable(index).name + " = " +
           (variable(index).dtypes.empty() ? std::to_string(value)
                                           : dtype_name(static_cast<DType>(value)));
  }

  /// " with n = 3", for the variables of `type` that an earlier value has bound.
  std::string bound_names(const Type& type) const {
    if (type.kind == Kind::optional) {
      return bound_names(type.items[0]);
    }
    std::vector<std::string> bound;
    const auto add = [&](VariableIndex index) {
      if (bindings_.get(index) != Bindings::unbound &&
          std::ranges::find(bound, binding_text(index)) == bound.end()) {
        bound.push_back(binding_text(index));
      }
    };
    add(type.variable);
    for (const Dimension& dimension : type.dimensions) {
      add(dimension.variable);
    }
    return bound.empty() ? "" : " with " + join(bound);
  }

  static std::string advice(const Value& value, const Type& type) {
    if (type.kind == Kind::dtype) {
      return "\n  the dtypes are bool, i8 to i64, u8 to u64, f16, bf16, f32, f64, c64 and c128";
    }
    if (without_optional(type).tag == detail::ref_tag) {
      return "\n  pass a future, or what cluster.put() returns";
    }
    const auto* tensor = value.get_if<Tensor>();
    const bool other_dtype = tensor != nullptr && type.kind == Kind::tensor && type.dtype &&
                             type.dtype != tensor->dtype();
    return other_dtype ? fmt::format("\n  convert it before the call, or register a version for {}",
                                     dtype_name(tensor->dtype()))
                       : "";
  }

  const Signature& signature_;
  Bindings& bindings_;
};

[[noreturn]] void refuse(const Signature& signature, const std::string& problem) {
  throw SignatureMismatch(signature.text() + "\n  " + problem);
}

[[noreturn]] void refuse_keyword(const Signature& signature, const Key& key) {
  std::vector<std::string> names;
  names.reserve(signature.parameters.size());
  for (const Parameter& parameter : signature.parameters) {
    names.push_back(parameter.gathers == Parameter::Gathers::nothing ? parameter.name : "");
  }
  const auto& name = std::get<std::string>(key);
  refuse(signature, fmt::format("it has no parameter {}{}", name, suggestion(name, names)));
}

}  // namespace

std::optional<Value> fit_scalar(const Value& value, DType dtype) {
  if (const auto* tensor = value.get_if<Tensor>()) {
    const std::optional<Value> number = sole_number(*tensor);
    return number ? fit_scalar(*number, dtype) : std::nullopt;
  }
  return with_element_type(dtype, [&]<class T>(T /*tag*/) -> std::optional<Value> {
    if constexpr (detail::Scalar<T>) {
      if (const std::optional<T> number = detail::fit_number<T>(value)) {
        // Leave rounding to the function's own parameter type, so that a default prints as written.
        return detail::Real<T> && value.kind() == Value::Kind::real ? value : Value(*number);
      }
    }
    return std::nullopt;
  });
}

List arrange_arguments(const Signature& signature, List positional, const Dict& keywords) {
  const auto gatherer = std::ranges::find_if(signature.parameters, [](const Parameter& each) {
    return each.gathers != Parameter::Gathers::nothing;
  });
  const auto fixed = gatherer - signature.parameters.begin();
  if (signature.is_variadic && std::ssize(positional) > fixed) {
    if (gatherer->gathers == Parameter::Gathers::keywords) {
      refuse(signature,
             fmt::format("expected at most {} by position, got {}",
                         counted(static_cast<std::size_t>(fixed), "argument"), positional.size()));
    }
    Tuple rest{
        {std::move_iterator(positional.begin() + fixed), std::move_iterator(positional.end())}};
    positional.resize(static_cast<std::size_t>(fixed));
    positional.emplace_back(std::move(rest));
  }
  const std::size_t given = positional.size();
  Dict gathered;
  for (const Dict::Entry& keyword : keywords) {
    const Parameter* parameter = signature.parameter_for(std::get<std::string>(keyword.first));
    if (parameter == nullptr) {
      refuse_keyword(signature, keyword.first);
    }
    if (parameter->gathers == Parameter::Gathers::keywords) {
      gathered.set(keyword.first, keyword.second);
    } else if (static_cast<std::size_t>(parameter - signature.parameters.data()) < given) {
      refuse(signature,
             fmt::format("argument {} is given both by position and by name", parameter->name));
    }
  }
  for (std::size_t at = given; at < signature.parameters.size(); ++at) {
    const Parameter& parameter = signature.parameters[at];
    if (parameter.gathers != Parameter::Gathers::nothing) {
      positional.push_back(parameter.gathers == Parameter::Gathers::keywords ? Value(gathered)
                                                                             : Value(Tuple()));
    } else if (const Value* named = keywords.find(parameter.name)) {
      positional.push_back(*named);
    } else if (parameter.default_value) {
      positional.push_back(*parameter.default_value);
    } else {
      refuse(signature, fmt::format("argument {} is missing: expected {}", parameter.name,
                                    type_text(parameter.type)));
    }
  }
  return positional;
}

Bindings check_arguments(const Signature& signature, List& arguments) {
  if (arguments.size() != signature.parameters.size()) {
    refuse(signature,
           fmt::format("expected {}, got {}", counted(signature.parameters.size(), "argument"),
                       arguments.size()));
  }
  Bindings bindings;
  const auto needs_no_more = [](const Value& value, const Parameter& parameter) {
    return is_exactly(value, parameter.type) && parameter.variable == no_variable;
  };
  if (!signature.is_variadic &&
      std::ranges::equal(arguments, signature.parameters, needs_no_more)) {
    return bindings;
  }
  Checker checker(signature, bindings);
  // A number fits many dtypes and a tensor only one, so check scalars with a dtype variable last.
  for (const bool late : {false, true}) {
    for (std::size_t at = 0; at < arguments.size(); ++at) {
      const Parameter& parameter = signature.parameters[at];
      try {
        if (late == (parameter.type.kind == Kind::scalar && !parameter.type.dtype)) {
          checker.check_parameter(arguments[at], parameter);
        }
      } catch (const Mismatch& mismatch) {
        refuse(signature, fmt::format("argument {}{}: {}{}", parameter.name, mismatch.path,
                                      mismatch.problem, mismatch.advice));
      }
    }
  }
  return bindings;
}

void check_result(const Signature& signature, const Bindings& bindings, Value& result) {
  const Type& type = signature.yields() ? signature.result.items[0] : signature.result;
  if (is_exactly(result, type)) {
    return;
  }
  try {
    Bindings own = bindings;
    Checker(signature, own).check(result, type);
  } catch (const Mismatch& mismatch) {
    refuse(signature,
           fmt::format(
               "result{}: {}\n  the function broke its own signature; correct one or the other",
               mismatch.path, mismatch.problem));
  }
}

void check_alone(const Signature& signature, const Parameter& parameter, Value& value) {
  try {
    Bindings bindings;
    Checker(signature, bindings).check_parameter(value, parameter);
  } catch (const Mismatch& mismatch) {
    throw SignatureMismatch(
        fmt::format("{}{}: {}", parameter.name, mismatch.path, mismatch.problem));
  }
}

std::vector<DType> possible_dtypes(const Signature& signature, const Bindings& bindings,
                                   const Type& type) {
  if (type.dtype) {
    return {*type.dtype};
  }
  if (const Index bound = bindings.get(type.variable); bound != Bindings::unbound) {
    return {static_cast<DType>(bound)};
  }
  return type.variable == no_variable
             ? std::vector<DType>()
             : signature.variables[static_cast<std::size_t>(type.variable)].dtypes;
}

}  // namespace callsign
