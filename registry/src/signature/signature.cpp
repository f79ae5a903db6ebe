#include "signature/signature.hpp"

#include "text/digest.hpp"
#include "text/json.hpp"
#include "text/wording.hpp"
#include "text/words.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace callsign {
namespace {

/// The canonical form omits any spelling that doesn't affect which calls are valid. It also omits
/// which fields are optional, to match the fingerprints that existing studies have stored.
enum class Form { as_spelled, canonical };

std::string print(const Type& type, Form form);

std::string print_element(const Type& type, Form form) {
  if (type.spelled_plainly && form == Form::as_spelled) {
    return type.dtype == DType::i64 ? "int" : "float";
  }
  return type.dtype ? dtype_name(*type.dtype) : type.dtype_variable;
}

std::string print_tensor(const Type& type, Form form) {
  const std::string element = print_element(type, form);
  if (element.empty() && type.open && type.dimensions.empty()) {
    return "tensor";
  }
  std::vector<std::string> axes(type.open ? 1 : 0, "...");
  for (const Dimension& dimension : type.dimensions) {
    const std::string unnamed =
        dimension.fixed == detail::any_extent ? "_" : std::to_string(dimension.fixed);
    axes.push_back(dimension.name.empty() ? unnamed : dimension.name);
  }
  return fmt::format("{}[{}]", element.empty() ? "tensor" : element, join(axes, ","));
}

std::string print_container(const char* name, const Type& type, Form form) {
  const auto is_any = [](const Type& item) { return item.kind == Type::Kind::any; };
  const bool unconstrained =
      (type.kind != Type::Kind::tuple || type.open) && std::ranges::all_of(type.items, is_any);
  std::vector<std::string> items;
  items.reserve(type.items.size());
  for (const Type& item : type.items) {
    items.push_back(print(item, form));
  }
  return unconstrained ? name
                       : fmt::format("{}[{}{}]", name, join(items, ","), type.open ? ",..." : "");
}

std::string print_record(const Type& type, Form form) {
  std::vector<std::string> fields;
  for (std::size_t at = 0; at < type.fields.size(); ++at) {
    const bool is_marked = form == Form::as_spelled && type.is_optional_field(type.fields[at]);
    fields.push_back(type.fields[at] + (is_marked ? "?: " : ": ") + print(type.items[at], form));
  }
  if (form == Form::canonical) {
    std::ranges::sort(fields);
  }
  return "{" + join(fields) + "}";
}

std::string print_table(const Type& type, Form form) {
  std::vector<std::string> columns;
  for (std::size_t at = 0; at < type.fields.size(); ++at) {
    const std::string& name = type.fields[at];
    columns.push_back((as_identifier(name) == name ? name : to_json(name)) + ": " +
                      print(type.items[at], form));
  }
  return "table[" + join(columns) + "]";
}

std::string print(const Type& type, Form form) {
  switch (type.kind) {
    case Type::Kind::any:
      return "any";
    case Type::Kind::none:
      return "none";
    case Type::Kind::scalar:
      return print_element(type, form);
    case Type::Kind::str:
      return "str";
    case Type::Kind::bytes:
      return "bytes";
    case Type::Kind::dtype:
      return "dtype";
    case Type::Kind::tensor:
      return print_tensor(type, form);
    case Type::Kind::optional:
      return print(type.items[0], form) + "?";
    case Type::Kind::list:
      return print_container("list", type, form);
    case Type::Kind::tuple:
      return print_container("tuple", type, form);
    case Type::Kind::dict:
      return print_container("dict", type, form);
    case Type::Kind::record:
      return print_record(type, form);
    case Type::Kind::stream:
      return print_container("stream", type, form);
    case Type::Kind::tagged:
      return type.fields.empty() ? print_container(type.tag.c_str(), type, form)
                                 : print_table(type, form);
  }
  return "";
}

std::string print_default(const Value& value, const Type& type) {
  const auto* real = value.get_if<double>();
  if (real != nullptr && !std::isfinite(*real)) {
    return fmt::format("{}", *real);
  }
  if (type.kind == Type::Kind::dtype) {
    return value.as<std::string>();
  }
  return value.is_none()
             ? "none"
             : (value.kind() == Value::Kind::tagged ? value.describe() + " " : "") + to_json(value);
}

std::string print_constraints(std::vector<Constraint> constraints, Form form) {
  std::vector<std::string> clauses;
  for (Constraint& constraint : constraints) {
    if (form == Form::canonical) {
      std::ranges::sort(constraint.dtypes);
    }
    std::vector<std::string> names(constraint.dtypes.size());
    std::transform(constraint.dtypes.begin(), constraint.dtypes.end(), names.begin(), dtype_name);
    clauses.push_back(constraint.variable + ": " + join(names, " | "));
  }
  if (form == Form::canonical) {
    std::ranges::sort(clauses);
  }
  return clauses.empty() ? "" : " where " + join(clauses);
}

std::string print(const Signature& signature, Form form) {
  std::vector<std::string> parameters;
  parameters.reserve(signature.parameters.size());
  for (const Parameter& parameter : signature.parameters) {
    const std::string fallback =
        parameter.default_value && parameter.gathers == Parameter::Gathers::nothing
            ? " = " + print_default(*parameter.default_value, parameter.type)
            : "";
    parameters.push_back(fmt::format("{}{}: {}{}{}",
                                     std::string(static_cast<std::size_t>(parameter.gathers), '*'),
                                     parameter.name, parameter.is_static ? "static " : "",
                                     print(parameter.type, form), fallback));
  }
  return fmt::format("{}({}) -> {}{}", signature.name, join(parameters),
                     print(signature.result, form), print_constraints(signature.constraints, form));
}

}  // namespace

Type Parameter::whole_type() const {
  if (gathers == Gathers::positional) {
    return {.kind = Type::Kind::tuple, .open = true, .items = {type}};
  }
  return gathers == Gathers::keywords
             ? Type{.kind = Type::Kind::dict, .items = {{Type::Kind::str}, type}}
             : type;
}

bool is_text_tag(std::string_view tag) {
  return tag == "datetime" || tag == "date" || tag == "time" || tag == "path" || tag == "decimal" ||
         tag == "uuid";
}

std::string type_text(const Type& type) { return print(type, Form::as_spelled); }

const Parameter* Signature::find_parameter(std::string_view parameter) const {
  const auto found = std::ranges::find_if(parameters, [&](const Parameter& each) {
    return each.name == parameter && each.gathers == Parameter::Gathers::nothing;
  });
  return found != parameters.end() ? &*found : nullptr;
}

const Parameter* Signature::parameter_for(std::size_t position) const {
  for (std::size_t at = 0; is_variadic && at <= position && at < parameters.size(); ++at) {
    if (parameters[at].gathers != Parameter::Gathers::nothing) {
      return parameters[at].gathers == Parameter::Gathers::positional ? &parameters[at] : nullptr;
    }
  }
  return position < parameters.size() ? &parameters[position] : nullptr;
}

const Parameter* Signature::parameter_for(std::string_view keyword) const {
  const Parameter* named = find_parameter(keyword);
  const bool gathers = is_variadic && parameters.back().gathers == Parameter::Gathers::keywords;
  return named == nullptr && gathers ? &parameters.back() : named;
}

VariableIndex Signature::find_variable(std::string_view variable) const {
  const auto found =
      std::ranges::find_if(variables, [&](const Variable& each) { return each.name == variable; });
  return found != variables.end() ? static_cast<VariableIndex>(found - variables.begin())
                                  : no_variable;
}

std::string Signature::text() const { return print(*this, Form::as_spelled); }

std::string Signature::fingerprint() const { return digest({print(*this, Form::canonical)}); }

}  // namespace callsign
