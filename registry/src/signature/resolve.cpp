#include "signature/check.hpp"
#include "signature/signature.hpp"
#include "text/words.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace callsign {
namespace {

using Kind = Type::Kind;

void require(bool condition, const std::string& problem) {
  if (!condition) {
    throw SignatureMismatch(problem);
  }
}

bool is_int(const Type& type) {
  return type.kind == Kind::scalar && type.dtype >= DType::i8 && type.dtype <= DType::u64;
}

std::size_t items_needed(const Type& type) {
  switch (type.kind) {
    case Kind::optional:
    case Kind::list:
    case Kind::stream:
      return 1;
    case Kind::dict:
      return 2;
    case Kind::record:
      return type.fields.size();
    case Kind::tagged:
      return type.tag == "set" ? 1 : type.fields.size();
    case Kind::tuple:
      return type.open ? std::min<std::size_t>(type.items.size(), 1) : type.items.size();
    default:
      return 0;
  }
}

class Resolver {
 public:
  explicit Resolver(Signature& signature) : signature_(signature) {}

  void run() {
    signature_.variables.clear();
    for (const Constraint& constraint : signature_.constraints) {
      require(signature_.find_variable(constraint.variable) == no_variable &&
                  !constraint.dtypes.empty(),
              constraint.variable + " must be constrained once, to at least one dtype");
      add_variable({constraint.variable, constraint.dtypes});
    }
    std::set<std::string> names;
    signature_.is_variadic = false;
    for (Parameter& parameter : signature_.parameters) {
      require(names.insert(parameter.name).second, "two parameters are named " + parameter.name);
      visit(parameter.type, false);
    }
    visit(signature_.result, true);
    for (const Constraint& constraint : signature_.constraints) {
      require(used_.contains(constraint.variable),
              constraint.variable + " is constrained, but no type uses it");
    }
    for (Parameter& parameter : signature_.parameters) {
      finish(parameter);
    }
  }

 private:
  VariableIndex add_variable(Variable variable) {
    require(signature_.variables.size() < Signature::max_variables,
            fmt::format("there are more than {} dimension names and dtype variables",
                        Signature::max_variables));
    signature_.variables.push_back(std::move(variable));
    return static_cast<VariableIndex>(signature_.variables.size() - 1);
  }

  bool is_dtype_variable(VariableIndex index) const {
    return !signature_.variables[static_cast<std::size_t>(index)].dtypes.empty();
  }

  VariableIndex use(const std::string& name, bool as_dtype) {
    used_.insert(name);
    if (const VariableIndex index = signature_.find_variable(name); index != no_variable) {
      require(is_dtype_variable(index) == as_dtype,
              name + " is used both as a dimension and as a dtype");
      return index;
    }
    // Otherwise a misspelt type, such as F32 or Tensor, would quietly accept anything.
    require(!as_dtype || name.size() == 1,
            fmt::format("{0} is not a type; if it is a dtype variable, add `where {0}: f32 | f64`",
                        name));
    Variable variable{name, {}};
    for (int number = 0; as_dtype && number < detail::dtype_count; ++number) {
      variable.dtypes.push_back(static_cast<DType>(number));
    }
    return add_variable(std::move(variable));
  }

  void visit(Type& type, bool is_result) {
    require(type.items.size() == items_needed(type),
            "list, stream, ? and tuple[T,...] take one type, and dict takes two");
    require(type.kind != Kind::stream || is_result, "only a whole result can be a stream");
    require(type.kind != Kind::scalar ||
                (type.dtype ? type.dtype < DType::c64 : !type.dtype_variable.empty()),
            "a complex number is a tensor of rank 0: write c64[] or c128[]");
    require(type.dimensions.size() <= Tensor::max_rank,
            fmt::format("a tensor has more than {} dimensions", Tensor::max_rank));
    require(std::set(type.fields.begin(), type.fields.end()).size() == type.fields.size(),
            "a record has a field twice, or a table a column");
    require(type.kind != Kind::tagged ||
                (is_tag(type.tag) && (type.fields.empty() || type.tag == "table")),
            "a type has a malformed tag");
    if (!type.dtype_variable.empty()) {
      type.variable = use(type.dtype_variable, true);
    }
    for (Dimension& dimension : type.dimensions) {
      dimension.variable = dimension.name.empty() ? no_variable : use(dimension.name, false);
    }
    for (Type& item : type.items) {
      visit(item, false);
    }
  }

  void finish(Parameter& parameter) {
    if (parameter.gathers != Parameter::Gathers::nothing) {
      const bool by_name = parameter.gathers == Parameter::Gathers::keywords;
      require(!parameter.is_static &&
                  (by_name ? &parameter == &signature_.parameters.back() : !signature_.is_variadic),
              "a signature may have one *args, and one **kwargs at its end, and neither is static");
      signature_.is_variadic = true;
      parameter.default_value = by_name ? Value(Dict()) : Value(Tuple());
      return;
    }
    const Type& type = parameter.type;
    const bool is_bool = type.kind == Kind::scalar && type.dtype == DType::boolean;
    require(!parameter.is_static || is_int(type) || is_bool || type.kind == Kind::dtype,
            parameter.name + " can't be static: only an int, a bool or a dtype can");
    const VariableIndex index = signature_.find_variable(parameter.name);
    if (index != no_variable &&
        (is_dtype_variable(index) ? type.kind == Kind::dtype : is_int(type))) {
      parameter.variable = index;
    }
    try {
      if (parameter.default_value) {
        check_alone(signature_, parameter, *parameter.default_value);
      }
    } catch (const SignatureMismatch& error) {
      throw SignatureMismatch(std::string("the default of ") + error.what());
    }
  }

  Signature& signature_;
  std::set<std::string> used_;
};

}  // namespace

void resolve(Signature& signature) { Resolver(signature).run(); }

}  // namespace callsign
