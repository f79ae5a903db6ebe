#include "modules/function_table.hpp"

#include "signature/native_check.hpp"

#include <fmt/core.h>

#include <filesystem>

namespace callsign {

void FunctionTable::add(const ModuleOrigin& origin, const std::vector<Declaration>& declarations) {
  modules_.push_back(origin);
  for (const Declaration& declaration : declarations) {
    try {
      add_one(declaration);
    } catch (const SignatureMismatch& error) {
      throw BadFile(error.what());
    }
  }
}

void FunctionTable::add_one(const Declaration& declaration) {
  const Role role = declaration.function.role;
  Signature signature = role == Role::constructor ? parse_constructor(declaration.signature)
                                                  : parse_signature(declaration.signature);
  if (role == Role::constructor) {
    last_actor_ = signature.name;
  } else if (role == Role::method) {
    signature.name = last_actor_ + "." + signature.name;
  }
  const std::size_t module = modules_.size() - 1;
  if (declaration.function.invoke != nullptr) {
    check_native_types(signature, *declaration.function.types, Side::function);
  }
  KernelConstants constants = KernelConstants::used_by(signature, declaration.instance);
  names_.take(signature.name, modules_.back().path);
  entries_.push_back({std::move(signature), declaration, module, std::move(constants)});
}

const FunctionTable::Entry& FunctionTable::at(std::uint32_t index) const {
  if (index >= entries_.size()) {
    throw UnknownFunction(fmt::format("there is no function number {}", index));
  }
  return entries_[index];
}

Catalog FunctionTable::catalog() const {
  Catalog catalog;
  for (const Entry& entry : entries_) {
    const ModuleOrigin& origin = modules_[entry.module];
    catalog.push_back({entry.signature,
                       origin.build,
                       std::filesystem::path(origin.path).filename(),
                       entry.is_kernel(),
                       {},
                       entry.declaration.function.role,
                       entry.constants,
                       nullptr,
                       origin.study_keys,
                       {origin.study_keys.code.empty() ? origin.build : origin.study_keys.code,
                        origin.packages}});
  }
  return catalog;
}

}  // namespace callsign
