// A function's name and types. docs/functions.md gives the language.
#pragma once

#include <callsign/value.hpp>

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace callsign {

/// A position in Signature::variables, or `no_variable`.
using VariableIndex = int;
inline constexpr VariableIndex no_variable = -1;

struct Dimension {
  Index fixed = detail::any_extent;
  std::string name{};  ///< Empty for a fixed dimension, and for `_`.
  VariableIndex variable = no_variable;
};

/// schemas/signature.capnp says what each kind and field means.
struct Type {
  enum class Kind : std::uint8_t {
    any,
    none,
    scalar,
    str,
    bytes,
    dtype,
    tensor,
    optional,
    list,
    tuple,
    dict,
    record,
    stream,
    tagged
  };

  Kind kind = Kind::any;
  std::optional<DType> dtype{};
  std::string dtype_variable{};
  VariableIndex variable = no_variable;
  bool spelled_plainly = false;
  bool open = false;
  std::vector<Dimension> dimensions{};
  std::vector<Type> items{};
  std::vector<std::string> fields{};
  std::vector<std::string> optional_fields{};
  std::string tag{};
  /// For a table, the Python class that it arrives as. It is not sent, nor in the fingerprint.
  std::string library{};

  bool is_optional_field(const std::string& field) const {
    return std::ranges::find(optional_fields, field) != optional_fields.end();
  }
};

struct Parameter {
  /// `*args` and `**kwargs`. Their `type` is that of each item, and their default is empty.
  enum class Gathers : std::uint8_t { nothing, positional, keywords };

  std::string name;
  Type type{};
  bool is_static = false;
  std::optional<Value> default_value{};
  /// The same-named dimension (for an int) or dtype variable (for a dtype) that this binds.
  VariableIndex variable = no_variable;
  Gathers gathers = Gathers::nothing;

  /// The type of the one value that a function gets for it.
  Type whole_type() const;
};

struct Constraint {
  std::string variable;
  std::vector<DType> dtypes;
};

/// A dimension name or a dtype variable.
struct Variable {
  std::string name;
  /// The dtypes that it may stand for. Empty for a dimension.
  std::vector<DType> dtypes;
};

struct Signature {
  static constexpr std::size_t max_variables = 32;

  std::string name;
  std::vector<Parameter> parameters;
  Type result;
  std::vector<Constraint> constraints;
  std::vector<Variable> variables;
  /// Whether any parameter gathers.
  bool is_variadic = false;

  bool yields() const { return result.kind == Type::Kind::stream; }
  /// This passes over the parameters that gather.
  const Parameter* find_parameter(std::string_view parameter) const;
  /// The parameter that takes or gathers an argument. Null if none does.
  const Parameter* parameter_for(std::size_t position) const;
  const Parameter* parameter_for(std::string_view keyword) const;
  VariableIndex find_variable(std::string_view variable) const;

  /// The signature as its author spelled it, with regular spacing.
  std::string text() const;
  /// A digest of the name, types and defaults, however they are spelled.
  std::string fingerprint() const;
};

inline const Type& without_optional(const Type& type) {
  return type.kind == Type::Kind::optional ? type.items[0] : type;
}

/// The type at a position of a list or a tuple. `any` where the type doesn't say.
inline const Type& item_type(const Type& type, std::size_t position) {
  static const Type any;
  const std::size_t at =
      type.kind == Type::Kind::list || type.open || type.tag == "set" ? 0 : position;
  return at < type.items.size() ? type.items[at] : any;
}

/// The type of a record's field. Null if it has none of that name.
inline const Type* field_type(const Type& type, const Key& key) {
  const auto* name = std::get_if<std::string>(&key);
  for (std::size_t at = 0; name != nullptr && at < type.fields.size(); ++at) {
    if (type.fields[at] == *name) {
      return &type.items[at];
    }
  }
  return nullptr;
}

/// The type of a dict's or a record's entry. `any` where the type doesn't say.
inline const Type& entry_type(const Type& type, const Key& key) {
  const Type* field = field_type(type, key);
  return field != nullptr ? *field
                          : item_type(type, type.kind == Type::Kind::dict ? 1 : type.items.size());
}

/// Whether a value with this tag holds text, so that a str may stand for it.
bool is_text_tag(std::string_view tag);

std::string type_text(const Type& type);

/// Throws SignatureMismatch, pointing at the place.
Signature parse_signature(std::string_view text);
/// Like parse_signature, for an actor's constructor, which has no result.
Signature parse_constructor(std::string_view text);

/// Validates a newly read signature and fills in its variables. Throws SignatureMismatch.
void resolve(Signature& signature);

}  // namespace callsign
