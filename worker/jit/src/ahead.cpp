#include "jit/ahead.hpp"

#include "jit/kernels.hpp"
#include "jit/snapshot.hpp"
#include "text/number.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <sstream>

namespace callsign::worker {
namespace {

using Sort = KernelConstant::Sort;

/// Every possible value of a dtype or bool constant. Empty for other constants.
std::vector<Index> all_values(const KernelConstant& constant, const Signature& signature) {
  std::vector<Index> values;
  if (constant.sort == Sort::dtype && constant.variable != no_variable) {
    for (const DType dtype :
         signature.variables[static_cast<std::size_t>(constant.variable)].dtypes) {
      values.push_back(static_cast<Index>(dtype));
    }
  } else if (constant.sort == Sort::dtype || constant.sort == Sort::boolean) {
    while (std::ssize(values) < (constant.sort == Sort::dtype ? detail::dtype_count : 2)) {
      values.push_back(std::ssize(values));
    }
  }
  return values;
}

Index parse_value(const KernelConstant& constant, const Signature& signature,
                  const std::string& text) {
  Words choices;
  for (const Index value : all_values(constant, signature)) {
    choices.push_back(constant.describe(value));
    if (choices.back() == text) {
      return value;
    }
  }
  const bool is_dimension = constant.sort == Sort::dimension;
  if (is_dimension && text == "_") {
    return detail::any_extent;
  }
  Index value = 0;
  if (!choices.empty() || !read_number(text, value) ||
      (constant.variable != no_variable && value < 0)) {
    throw BadOption(fmt::format("{}\n  {} must be {}, not '{}'", signature.text(), constant.name,
                                !choices.empty() ? "one of " + join(choices)
                                                 : (is_dimension ? "a length or _" : "an integer"),
                                text));
  }
  return value;
}

class Selection {
 public:
  explicit Selection(const Words& words) {
    for (const std::string& word : words) {
      const std::size_t equals = word.find('=');
      if (equals == std::string::npos) {
        kernels_.push_back(word);
        continue;
      }
      std::istringstream values(word.substr(equals + 1) + ",");
      for (std::string value; std::getline(values, value, ',');) {
        values_[word.substr(0, equals)].emplace_back(trim(value));
      }
    }
  }

  bool names_kernels() const { return !kernels_.empty(); }

  std::vector<KernelVariant> variants_in(const FunctionTable& table) const {
    std::vector<KernelVariant> variants;
    Words kernels;
    Words constants;
    for (const FunctionTable::Entry& entry : table.entries()) {
      if (!entry.is_kernel()) {
        continue;
      }
      kernels.push_back(entry.signature.name);
      if (!names_kernels() || std::ranges::count(kernels_, kernels.back()) > 0) {
        for (const KernelConstant& constant : entry.constants.all()) {
          constants.push_back(constant.name);
        }
        for (const Variant& variant : variants_of(entry)) {
          variants.push_back({&entry, variant});
        }
      }
    }
    for (const std::string& name : kernels_) {
      require_among(kernels, name, "there is no kernel named");
    }
    for (const auto& [name, values] : values_) {
      require_among(constants, name, "no kernel here is compiled for");
    }
    return variants;
  }

 private:
  static void require_among(const Words& known, const std::string& name, const char* complaint) {
    if (std::ranges::count(known, name) == 0) {
      const std::set<std::string> distinct(known.begin(), known.end());
      throw BadOption(fmt::format(
          "{} '{}'{}", complaint, name,
          known.empty() ? "" : "; there is " + join({distinct.begin(), distinct.end()})));
    }
  }

  std::vector<Index> values_of(const KernelConstant& constant, const Signature& signature) const {
    if (const auto given = values_.find(constant.name); given != values_.end()) {
      std::vector<Index> values;
      for (const std::string& text : given->second) {
        values.push_back(parse_value(constant, signature, text));
      }
      return values;
    }
    if (constant.sort == Sort::dimension) {
      return {detail::any_extent};
    }
    if (constant.sort != Sort::integer) {
      return all_values(constant, signature);
    }
    const std::optional<Value>& usual = signature.find_parameter(constant.name)->default_value;
    if (!usual) {
      throw BadOption(fmt::format("{}\n  {} has no default, so give its values, as in {}=1,2",
                                  signature.text(), constant.name, constant.name));
    }
    return {usual->as<Index>()};
  }

  std::set<Variant> variants_of(const FunctionTable::Entry& kernel) const {
    std::set<Variant> variants{Variant()};
    for (const KernelConstant& constant : kernel.constants.all()) {
      std::set<Variant> longer;
      for (const Index value : values_of(constant, kernel.signature)) {
        for (Variant variant : variants) {
          variant.push_back(value);
          longer.insert(std::move(variant));
        }
        if (longer.size() > bounds::max_loaded_variants) {
          throw BadOption(fmt::format("that is more than {} variants of {}; give fewer values",
                                      bounds::max_loaded_variants, kernel.signature.name));
        }
      }
      variants = std::move(longer);
    }
    return variants;
  }

  Words kernels_;
  std::map<std::string, Words> values_;
};

/// Modules, loaded into this process to learn what kernels they have.
class Inspection {
 public:
  Inspection(const Words& modules, const CompilerSettings& compiler, const Say& say)
      : snapshot_(take_snapshot(modules, compiler, say)) {
    for (std::size_t at = 0; at < modules.size(); ++at) {
      if (!snapshot_.modules[at].source) {
        throw BadFile(modules[at] + " is compiled already; give its C++ source");
      }
      try {
        table_.add(snapshot_.setup.modules[at].origin,
                   host_.load(os::path_of(snapshot_.modules[at].library.get())));
      } catch (const BadFile& error) {
        throw BadFile(fmt::format("cannot load the module {}: {}", modules[at], error.what()));
      }
    }
  }

  const FunctionTable& table() const { return table_; }

  ModuleCompiler compiler_of(std::size_t module) const {
    return {snapshot_.setup.modules[module], snapshot_.modules[module].source.get(),
            snapshot_.setup.cache};
  }

  /// Loads `library`, which must declare `variants` in order, and checks their types.
  void check(const std::string& library, const std::vector<KernelVariant>& variants) {
    libraries_.push_back(os::sealed_segment("callsign-kernel", library));
    const std::vector<Declaration>& declared =
        variants_.emplace_back(host_.load_variants(os::path_of(libraries_.back().get())));
    for (std::size_t at = 0; at < variants.size(); ++at) {
      check_variant(variants[at], declared.at(at).function);
    }
  }

 private:
  Snapshot snapshot_;
  ModuleHost host_;
  FunctionTable table_;
  std::vector<os::Descriptor> libraries_;
  /// A library never frees its callables, so they are kept reachable for the leak checker.
  std::vector<std::vector<Declaration>> variants_;
};

/// The result is never destroyed, since modules are never unloaded and point to its ModuleHost.
Inspection& inspect(const Words& modules, const CompilerSettings& compiler, const Say& say) {
  static auto* const all = new std::deque<Inspection>();
  return all->emplace_back(modules, compiler, say);
}

[[noreturn]] void refuse(const std::string& subject, const CompileError& error,
                         const std::vector<KernelVariant>& variants) {
  const std::string_view message = error.what();
  std::set<std::string> hints;
  for (const KernelVariant& variant : variants) {
    for (std::size_t at = 0; at < variant.constants.size(); ++at) {
      const KernelConstant& constant = variant.kernel->constants.all()[at];
      if (constant.sort == Sort::dimension && variant.constants[at] == detail::any_extent) {
        hints.insert(fmt::format("if a kernel needs {0} as a constant, give its values: {0}=64,128",
                                 constant.name));
      } else if (all_values(constant, variant.kernel->signature).size() == detail::dtype_count) {
        hints.insert(
            fmt::format("if a kernel isn't for every dtype, name some: {}=f32,f64", constant.name));
      }
    }
  }
  const bool got_to_linker = message.find("undefined reference") != std::string_view::npos;
  throw BadFile(fmt::format("{} does not compile: {}\n{}", subject, message,
                            got_to_linker ? "name its library in a comment: // callsign: -lNAME"
                                          : join({hints.begin(), hints.end()}, "\n")));
}

}  // namespace

void warm_cache(const Words& modules, const Words& wanted, const CompilerSettings& compiler,
                const Say& say, const std::function<void(const Warmed&)>& warmed) {
  Inspection& inspection = inspect(modules, compiler, say);
  for (const KernelVariant& variant : Selection(wanted).variants_in(inspection.table())) {
    const FunctionTable::Entry& kernel = *variant.kernel;
    const Time start = Clock::now();
    try {
      const DiskCache::Found library = inspection.compiler_of(kernel.module).variant(variant);
      inspection.check(library.contents, {variant});
      warmed({kernel.signature.name, kernel.constants.describe(variant.constants), library.made_now,
              Clock::now() - start});
    } catch (const CompileError& error) {
      refuse(variant.describe(), error, {variant});
    }
    if (!inspection.compiler_of(kernel.module).cached(variant)) {
      throw BadFile("the cache is read-only, full or too small, so it has not kept " +
                    variant.describe());
    }
  }
}

std::string build_library(const std::string& module, const Words& wanted,
                          const CompilerSettings& compiler, const Say& say) {
  const Selection selection(wanted);
  if (selection.names_kernels()) {
    throw BadOption("a library is of one module and all its kernels; values are written d=64,128");
  }
  Inspection& inspection = inspect({module}, compiler, say);
  const std::vector<KernelVariant> variants = selection.variants_in(inspection.table());
  for (const KernelVariant& variant : variants) {
    say("building " + variant.describe());
  }
  try {
    std::string library = inspection.compiler_of(0).module(variants, [] {}).contents;
    inspection.check(library, variants);
    return library;
  } catch (const CompileError& error) {
    refuse(module, error, variants);
  }
}

}  // namespace callsign::worker
