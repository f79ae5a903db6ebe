#include "jit/module_compiler.hpp"

#include "text/digest.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign::worker {

DiskCache::Found ModuleCompiler::module(const std::vector<KernelVariant>& variants,
                                        const std::function<void()>& compiling) const {
  return library(
      trailer_for(true, variants),
      variants.empty() ? "the module" : "the module and " + counted(variants.size(), "variant"),
      compiling);
}

DiskCache::Found ModuleCompiler::variant(const KernelVariant& variant) const {
  return library(trailer_for(false, {variant}), variant.describe(), [] {});
}

bool ModuleCompiler::has(const KernelVariant& variant) const {
  return cache_.find(key_of(trailer_for(false, {variant}))).has_value();
}

std::string ModuleCompiler::key_of(std::string_view text) const {
  return digest({module_.toolchain.identity, module_.content_digest, text});
}

DiskCache::Found ModuleCompiler::library(const std::string& trailer, const std::string& what,
                                         const std::function<void()>& compiling) const {
  const std::filesystem::path path = module_.absolute_path;
  const Toolchain& toolchain = module_.toolchain;
  return cache_.get_or_make(key_of(trailer), fmt::format("{}: {}", path.filename().string(), what),
                            toolchain.time_limit, [&] {
                              compiling();
                              const os::Buffer source = os::map_file(source_);
                              return toolchain.compile(
                                  std::string(os::as_text(source.bytes())) + trailer,
                                  path.parent_path());
                            });
}

}  // namespace callsign::worker
