#include "jit/generate.hpp"

#include <fmt/core.h>

#include <array>
#include <limits>

namespace callsign::worker {
namespace {

using Sort = KernelConstant::Sort;

constexpr std::array<const char*, detail::dtype_count> element_types{"bool",
                                                                     "::std::int8_t",
                                                                     "::std::int16_t",
                                                                     "::std::int32_t",
                                                                     "::std::int64_t",
                                                                     "::std::uint8_t",
                                                                     "::std::uint16_t",
                                                                     "::std::uint32_t",
                                                                     "::std::uint64_t",
                                                                     "::callsign::Float16",
                                                                     "::callsign::BFloat16",
                                                                     "float",
                                                                     "double",
                                                                     "::std::complex<float>",
                                                                     "::std::complex<double>"};

std::string define(const KernelConstant& constant, Index value) {
  if (constant.sort == Sort::dtype) {
    return fmt::format("using {} = {};\n", constant.name,
                       element_types.at(static_cast<std::size_t>(value)));
  }
  if (constant.sort == Sort::dimension && value == detail::any_extent) {
    return fmt::format("constexpr ::callsign::Dynamic {}{{}};\n", constant.name);
  }
  // C++ has no literal for the lowest integer.
  const bool lowest = value == std::numeric_limits<Index>::min();
  return fmt::format("constexpr {} {} = {}{};\n",
                     constant.sort == Sort::boolean ? "bool" : "::callsign::Index", constant.name,
                     lowest ? value + 1 : value, lowest ? " - 1" : "");
}

constexpr const char* exported = R"(extern "C" [[gnu::visibility("default")]])";

std::string entry_point(std::string_view symbol, std::string_view declare) {
  return fmt::format(
      "{} void {}(const ::callsign::abi::Host* host) {{\n"
      "  ::callsign::detail::enter_module(host, {});\n"
      "}}\n",
      exported, symbol, declare);
}

}  // namespace

std::string KernelVariant::name() const {
  std::string text = kernel->signature.name;
  for (const Index value : constants) {
    text += " " + std::to_string(value);
  }
  return text;
}

std::string KernelVariant::describe() const {
  return kernel->declaration.instance +
         (constants.empty() ? "" : " with " + kernel->constants.describe(constants));
}

std::string trailer_for(bool with_module, const std::vector<KernelVariant>& variants) {
  std::string text = fmt::format(
      "\n# 1 \"<added by callsign>\"\n"
      "{} const unsigned callsign_abi_version = ::callsign::abi::version;\n",
      exported);
  if (with_module) {
    text += entry_point("callsign_module", "callsign_declare<::callsign::Registry>");
  }
  std::string calls;
  for (std::size_t number = 0; number < variants.size(); ++number) {
    const KernelVariant& variant = variants[number];
    text += fmt::format("namespace callsign_variant_{} {{\n", number);
    for (std::size_t at = 0; at < variant.constants.size(); ++at) {
      text += define(variant.kernel->constants.all()[at], variant.constants[at]);
    }
    text += fmt::format(
        "static void callsign_add(::callsign::Registry& callsign_registry) {{\n"
        "  callsign_registry.add(\"{}\", {});\n"
        "}}\n"
        "}}\n",
        variant.name(), variant.kernel->declaration.instance);
    calls += fmt::format("callsign_variant_{}::callsign_add(all); ", number);
  }
  if (!variants.empty()) {
    text += entry_point("callsign_variants", "[](::callsign::Registry& all) { " + calls + "}");
  }
  return text;
}

}  // namespace callsign::worker
