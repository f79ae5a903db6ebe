#include "signature/columns.hpp"

#include "text/wording.hpp"

#include <callsign/table.hpp>

#include <fmt/core.h>

namespace callsign {
namespace {

/// Completes "column NAME ...", or is empty.
std::string problem_of(const Column& column, const Type& declared, const FitsObject& fits_object) {
  const Type& type = without_optional(declared);
  if (type.kind == Type::Kind::any) {
    return "";
  }
  const bool has_objects = column.describe() == "objects";
  const bool may_be_null = declared.kind == Type::Kind::optional;
  const bool looks =
      has_objects ||
      (!may_be_null && (column.parts().find("valid") != nullptr || column.format() == "n"));
  for (Index row = 0; looks && row < column.size(); ++row) {
    if (column.is_null(row) && !may_be_null) {
      return fmt::format("has no value in row {}; to allow that, declare it as {}?", row,
                         type_text(type));
    }
    if (has_objects && !fits_object(column.at(row), declared)) {
      return fmt::format("holds {} in row {}, not {}", column.at(row).describe(), row,
                         type_text(type));
    }
  }
  if (type.kind == Type::Kind::list && column.describe().starts_with("list[") &&
      column.dictionary() == nullptr) {
    const std::string problem = problem_of(column.children()[0], type.items[0], fits_object);
    return problem.empty() ? "" : "has items whose column " + problem;
  }
  const std::string wanted =
      type.kind == Type::Kind::scalar && type.dtype ? dtype_name(*type.dtype) : type_text(type);
  return has_objects || column.format() == "n" || column.describe() == wanted
             ? ""
             : fmt::format("holds {}, not {}; convert it before the call", column.describe(),
                           wanted);
}

}  // namespace

std::string columns_problem(const Value& table, const Type& type, const FitsObject& fits_object) {
  const Table given(table);
  for (std::size_t at = 0; at < type.fields.size(); ++at) {
    const std::string& name = type.fields[at];
    const Column* column = given.find(name);
    if (column == nullptr) {
      std::vector<std::string> names(given.columns().size());
      std::ranges::transform(given.columns(), names.begin(), &Column::name);
      const std::string near = suggestion(name, names);
      return fmt::format("the table has no column {}{}", name,
                         near.empty() ? ", only: " + abridge(join(names), 400) : near);
    }
    if (const std::string problem = problem_of(*column, type.items[at], fits_object);
        !problem.empty()) {
      return fmt::format("column {} {}", name, problem);
    }
  }
  return "";
}

}  // namespace callsign
