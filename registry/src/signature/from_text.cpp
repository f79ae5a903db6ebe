#include "signature/from_text.hpp"

#include "elements.hpp"
#include "signature/check.hpp"
#include "tensor_over.hpp"
#include "text/json.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <span>

namespace callsign {
namespace {

using Kind = Type::Kind;

/// Parses numbers that people write but JSON rejects: +1, .5, 007, inf, NaN.
std::optional<Value> loose_number(std::string_view text) {
  text = trim(text);
  text.remove_prefix(text.starts_with('+') ? 1 : 0);
  const char* end = text.data() + text.size();
  std::int64_t integer = 0;
  if (const auto parsed = std::from_chars(text.data(), end, integer); parsed.ptr == end) {
    return parsed.ec == std::errc() ? std::optional<Value>(integer) : std::nullopt;
  }
  double real = 0;
  const auto parsed = std::from_chars(text.data(), end, real);
  return parsed.ptr == end && parsed.ec == std::errc() ? std::optional<Value>(real) : std::nullopt;
}

Value special_float(const Value& value) {
  const bool special =
      value == Value("NaN") || value == Value("Infinity") || value == Value("-Infinity");
  return special ? loose_number(value.as<std::string>()).value_or(value) : value;
}

class Converter {
 public:
  Converter(const Signature& signature, const Parameter& parameter, const Bindings& bindings)
      : signature_(signature), parameter_(parameter), bindings_(bindings) {}

  Value convert(Value value, const Type& declared) const {
    const Type& type = without_optional(declared);
    if (type.kind == Kind::scalar) {
      return special_float(value);
    }
    if (type.kind == Kind::tensor && (value.items() != nullptr || fit_scalar(value, DType::f64) ||
                                      value.kind() == Value::Kind::boolean)) {
      return to_tensor(value, type);
    }
    if (const auto* text = value.get_if<std::string>();
        text != nullptr && type.kind == Kind::bytes) {
      const auto bytes = std::as_bytes(std::span(*text));
      return Bytes(bytes.begin(), bytes.end());
    }
    if (List* items = value.items();
        items != nullptr && (type.kind == Kind::list || type.kind == Kind::tuple)) {
      for (std::size_t at = 0; at < items->size(); ++at) {
        (*items)[at] = convert(std::move((*items)[at]), item_type(type, at));
      }
    }
    const auto* dict = value.get_if<Dict>();
    return dict != nullptr && (type.kind == Kind::dict || type.kind == Kind::record)
               ? convert_dict(*dict, type)
               : value;
  }

 private:
  [[noreturn]] void refuse(const Type& type, const std::string& problem) const {
    throw SignatureMismatch(fmt::format("{}\n  argument {}: expected {}, got {}", signature_.text(),
                                        parameter_.name, type_text(type), problem));
  }

  Value convert_dict(const Dict& dict, const Type& type) const {
    Dict converted;
    for (const auto& [key, item] : dict) {
      if (type.kind == Kind::record) {
        const Type* field = field_type(type, key);
        converted.set(key, field != nullptr ? convert(item, *field) : item);
        continue;
      }
      const auto* name = std::get_if<std::string>(&key);
      const Value number = name != nullptr && type.items[0].kind == Kind::scalar
                               ? loose_number(*name).value_or(Value())
                               : Value();
      const bool is_int = number.kind() == Value::Kind::integer && to_json(number) == *name;
      converted.set(is_int ? detail::value_key(number) : key, convert(item, type.items[1]));
    }
    return converted;
  }

  void flatten(const Value& value, std::span<const Index> shape, const Type& type,
               List& elements) const {
    const List* items = value.items();
    if (shape.empty() ? items != nullptr
                      : items == nullptr || static_cast<Index>(items->size()) != shape[0]) {
      refuse(type, "arrays whose lengths differ");
    }
    if (shape.empty()) {
      elements.push_back(special_float(value));
      return;
    }
    for (const Value& item : *items) {
      flatten(item, shape.subspan(1), type, elements);
    }
  }

  /// Picks the numbers' own dtype if the type allows it, or else the first that holds them all.
  DType choose_dtype(const Type& type, const List& elements) const {
    const auto all_are = [&](Value::Kind kind) {
      return !elements.empty() && std::ranges::all_of(elements, [&](const Value& element) {
        return element.kind() == kind;
      });
    };
    const std::vector<DType> allowed = possible_dtypes(signature_, bindings_, type);
    std::vector<DType> candidates{all_are(Value::Kind::boolean)
                                      ? DType::boolean
                                      : (all_are(Value::Kind::integer) ? DType::i64 : DType::f64),
                                  DType::f64};
    candidates.insert(candidates.end(), allowed.begin(), allowed.end());
    for (const DType dtype : candidates) {
      if ((allowed.empty() || std::ranges::count(allowed, dtype) > 0) &&
          std::ranges::all_of(elements, [&](const Value& element) {
            return fit_scalar(element, dtype).has_value();
          })) {
        return dtype;
      }
    }
    return candidates.back();
  }

  Tensor to_tensor(const Value& value, const Type& type) const {
    Shape shape;
    for (const Value* level = &value; level != nullptr && level->items() != nullptr;
         level = level->items()->empty() ? nullptr : level->items()->data()) {
      shape.push_back(static_cast<Index>(level->items()->size()));
    }
    List elements;
    flatten(value, shape, type, elements);
    Tensor tensor = Tensor::uninitialized(choose_dtype(type, elements), shape);
    with_element_type(tensor.dtype(), [&]<class T>(T /*tag*/) {
      T* next = static_cast<T*>(detail::TensorOver::elements_to_fill(tensor));
      for (const Value& element : elements) {
        *next++ = element_as<T>(element, type);
      }
    });
    return tensor;
  }

  template <class T>
  T element_as(const Value& element, const Type& type) const {
    if constexpr (detail::Complex<T>) {
      return element_as<typename T::value_type>(element, type);
    } else {
      const std::optional<T> number = detail::fit_number<T>(element);
      if (!number) {
        refuse(type, fmt::format("an array that holds {}", abridge(to_json(element), 40)));
      }
      return *number;
    }
  }

  const Signature& signature_;
  const Parameter& parameter_;
  const Bindings& bindings_;
};

}  // namespace

Value value_from_json(const Signature& signature, const Parameter& parameter, Value json,
                      const Bindings& bindings) {
  return Converter(signature, parameter, bindings).convert(std::move(json), parameter.type);
}

Dict column_types(const Parameter* parameter) {
  Dict types;
  const Type table = parameter != nullptr ? without_optional(parameter->type) : Type();
  for (std::size_t at = 0; table.tag == "table" && at < table.fields.size(); ++at) {
    const Type& type = without_optional(table.items[at]);
    types.set(table.fields[at],
              type.kind == Kind::scalar && type.dtype ? dtype_name(*type.dtype) : type_text(type));
  }
  return types;
}

Type type_for_text(const Parameter& parameter) {
  if (parameter.type.kind == Kind::any && parameter.default_value) {
    switch (parameter.default_value->kind()) {
      case Value::Kind::boolean:
        return {Kind::scalar, DType::boolean};
      case Value::Kind::integer:
        return {Kind::scalar, DType::i64};
      case Value::Kind::real:
        return {Kind::scalar, DType::f64};
      case Value::Kind::str:
        return {Kind::str};
      default:
        break;
    }
  }
  return without_optional(parameter.type);
}

Value value_from_text(const Signature& signature, const Parameter& parameter,
                      const std::string& text, const Bindings& bindings) {
  const Type type = type_for_text(parameter);
  const bool is_untyped = parameter.type.kind == Kind::any;
  if ((parameter.type.kind == Kind::optional || is_untyped) && text == "null") {
    return {};
  }
  if (type.kind == Kind::str || type.kind == Kind::dtype || type.kind == Kind::bytes ||
      is_text_tag(type.tag)) {
    return value_from_json(signature, parameter,
                           text.starts_with('"') ? parse_json(text).value_or(text) : text);
  }
  std::string problem;
  std::optional<Value> value = parse_json(text, &problem);
  if (!value && (text.starts_with('[') || text.starts_with('{'))) {
    throw SignatureMismatch(fmt::format("{}\n  argument {} is not valid JSON: {}", signature.text(),
                                        parameter.name, problem));
  }
  if (!value && type.kind == Kind::scalar) {
    const bool is_true = text == "True" || text == "TRUE";
    value = is_true || text == "False" || text == "FALSE" ? Value(is_true) : loose_number(text);
  }
  if (is_untyped && type.kind == Kind::scalar) {
    if (!value) {
      throw SignatureMismatch(fmt::format(
          "{0}\n  argument {1}: expected {2}, as its default is, got {3}; for a str, write \"{3}\"",
          signature.text(), parameter.name, type.dtype == DType::boolean ? "a bool" : "a number",
          abridge(text, 40)));
    }
    if (const auto* whole = value->get_if<std::int64_t>();
        whole != nullptr && type.dtype == DType::f64) {
      value = static_cast<double>(*whole);
    }
  }
  return value_from_json(signature, parameter, value.value_or(text), bindings);
}

void bind_dtype_of(const Parameter& parameter, const Value& value, Bindings& bindings) {
  const VariableIndex variable = without_optional(parameter.type).variable;
  if (const auto* tensor = value.get_if<Tensor>(); tensor != nullptr && variable != no_variable) {
    bindings.bind(variable, static_cast<Index>(tensor->dtype()));
  }
}

}  // namespace callsign
