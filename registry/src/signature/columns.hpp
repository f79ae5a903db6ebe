// Checks a table's columns against those that a signature declares.
#pragma once

#include "signature/signature.hpp"

#include <functional>

namespace callsign {

/// For the items of a column of Python objects, which has no type of its own.
using FitsObject = std::function<bool(Value item, const Type& type)>;

/// Empty if each declared column is there and has its type. Other columns are allowed.
std::string columns_problem(const Value& table, const Type& type, const FitsObject& fits_object);

}  // namespace callsign
