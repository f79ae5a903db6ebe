#include "jit/module_compiler.hpp"

#include "cuda_compiler.hpp"
#include "text/digest.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign::worker {

DiskCache::Found ModuleCompiler::module(const std::vector<KernelVariant>& variants,
                                        const std::function<void()>& compiling) const {
  return library(
      trailer_for(ModuleBody::registers, variants),
      variants.empty() ? "the module" : "the module and " + counted(variants.size(), "variant"),
      compiling);
}

DiskCache::Found ModuleCompiler::variant(const KernelVariant& variant) const {
  return library(trailer_of(variant), variant.describe(), [] {});
}

std::optional<std::string> ModuleCompiler::cached(const KernelVariant& variant) const {
  return cache_.find(key_of(trailer_of(variant)));
}

std::string ModuleCompiler::trailer_of(const KernelVariant& variant) const {
  return trailer_for(module_.sets_up ? ModuleBody::only_sets_up : ModuleBody::left_out, {variant});
}

std::string ModuleCompiler::key_of(std::string_view text) const {
  return digest({module_.toolchain.identity, module_.content_digest, text});
}

DiskCache::Found ModuleCompiler::library(const std::string& trailer, const std::string& what,
                                         const std::function<void()>& compiling) const {
  const std::filesystem::path path = module_.absolute_path;
  const Toolchain& toolchain = module_.toolchain;
  const bool is_native = std::ranges::any_of(
      toolchain.command, [](const std::string& flag) { return flag.ends_with("=native"); });
  const std::string label = fmt::format(
      "{}: {} ({}{})", path.filename().string(), what,
      std::filesystem::path(toolchain.command.front()).filename().string(),
      toolchain.cuda ? ", " + toolchain.cuda->architectures : (is_native ? "" : ", portable"));
  return cache_.get_or_make(key_of(trailer), label, toolchain.time_limit, [&] {
    compiling();
    return compile_with(trailer);
  });
}

std::string ModuleCompiler::compile_with(const std::string& trailer) const {
  const Toolchain& toolchain = module_.toolchain;
  const std::filesystem::path directory =
      std::filesystem::path(module_.absolute_path).parent_path();
  if (!module_.precompiled.empty()) {
    try {
      return compile(
          toolchain,
          fmt::format("#pragma GCC pch_preprocess \"{}\"\n{}", module_.precompiled, trailer),
          directory);
    } catch (const CompileTimeout&) {
      throw;
    } catch (const CompilerLost&) {
      throw;
    } catch (const CompileError&) {
      // The header may be the cause, as when a wrapper compiles elsewhere, so try without it.
    }
  }
  const os::Buffer source = os::map_file(source_);
  const std::string_view text = os::as_text(source.bytes());
  return toolchain.cuda ? compile_cuda(toolchain, text, trailer)
                        : compile(toolchain, std::string(text) + trailer, directory);
}

}  // namespace callsign::worker
