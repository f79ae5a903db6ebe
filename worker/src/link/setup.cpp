#include "link/setup.hpp"

#include "text/digest.hpp"
#include "wire/value_codec.hpp"

namespace callsign::worker {
namespace {

// Paths need not be UTF-8, so they travel as bytes.
Value pack(std::string_view text) {
  const std::span<const std::byte> bytes = os::as_bytes(text);
  return Bytes(bytes.begin(), bytes.end());
}

std::string unpack(const Value& value) { return std::string(os::as_text(value.as<Bytes>())); }

Value pack_words(const Words& words) {
  List packed;
  std::transform(words.begin(), words.end(), std::back_inserter(packed), pack);
  return packed;
}

Words unpack_words(const Value& packed) {
  Words words;
  std::transform(packed.items()->begin(), packed.items()->end(), std::back_inserter(words), unpack);
  return words;
}

/// Only what compiling needs.
Value pack_toolchain(const Toolchain& toolchain) {
  List files;
  for (const auto& [path, contents] : toolchain.relies_on) {
    files.push_back(pack_words({path, contents}));
  }
  return Dict{{"command", pack_words(toolchain.command)},
              {"link", pack_words(toolchain.libraries.flags)},
              {"files", files},
              {"identity", toolchain.identity},
              {"time_limit", toolchain.time_limit.count()}};
}

Toolchain unpack_toolchain(const Value& fields) {
  Toolchain toolchain{unpack_words(fields.at("command")),
                      {unpack_words(fields.at("link"))},
                      {},
                      fields.at("identity").as<std::string>(),
                      Duration(fields.at("time_limit").as<Duration::rep>())};
  for (const Value& file : *fields.at("files").items()) {
    const Words words = unpack_words(file);
    toolchain.relies_on[words.at(0)] = words.at(1);
  }
  return toolchain;
}

}  // namespace

wire::Payload ExecutorSetup::encode() const {
  List packed_modules;
  for (const Module& module : modules) {
    packed_modules.emplace_back(Dict{{"path", pack(module.origin.path)},
                                     {"build", pack(module.origin.build)},
                                     {"absolute_path", pack(module.absolute_path)},
                                     {"digest", module.content_digest},
                                     {"toolchain", pack_toolchain(module.toolchain)}});
  }
  return wire::encode_value(
      Dict{{"modules", packed_modules},
           {"programs", pack_words(programs ? Words{programs->directory, programs->python} +
                                                  programs->metric_patterns
                                            : Words())},
           {"cache", pack(cache.directory.string())},
           {"cache_bytes", cache.max_bytes},
           {"cpus", cpus},
           {"catalog", catalog_digest},
           {"kept", pack(kept)},
           {"build_id", pack(build_id)},
           {"script_arguments", pack(script_arguments)}});
}

ExecutorSetup ExecutorSetup::decode(const wire::Payload& payload) {
  const Value fields = wire::decode_value(payload);
  ExecutorSetup setup;
  for (const Value& module : *fields.at("modules").items()) {
    setup.modules.push_back({{unpack(module.at("path")), unpack(module.at("build"))},
                             unpack(module.at("absolute_path")),
                             module.at("digest").as<std::string>(),
                             unpack_toolchain(module.at("toolchain"))});
  }
  if (const Words words = unpack_words(fields.at("programs")); !words.empty()) {
    setup.programs = {words.at(0), words.at(1), {words.begin() + 2, words.end()}};
  }
  setup.cache = {unpack(fields.at("cache")), fields.at("cache_bytes").as<std::uint64_t>()};
  setup.cpus = fields.at("cpus").as<std::uint32_t>();
  setup.catalog_digest = fields.at("catalog").as<std::string>();
  setup.kept = unpack(fields.at("kept"));
  setup.build_id = unpack(fields.at("build_id"));
  setup.script_arguments = unpack(fields.at("script_arguments"));
  return setup;
}

std::string LoadedModules::catalog_digest() const {
  // Drivers fill in the first executor's defaults, so a later one may have others, such as a time.
  Catalog compared = catalog;
  for (CatalogEntry& entry : compared) {
    for (Parameter& parameter : entry.signature.parameters) {
      parameter.default_value.reset();
    }
  }
  return digest({os::as_text(encode_catalog(compared).contiguous().bytes())});
}

wire::Payload LoadedModules::encode() const {
  return wire::encode_value(
      List{pack(os::as_text(encode_catalog(catalog).contiguous().bytes())), pack(kept)});
}

LoadedModules LoadedModules::decode(const wire::Payload& payload) {
  try {
    const auto [catalog, kept] = wire::decode_value(payload).as<std::tuple<Bytes, Bytes>>();
    return {decode_catalog(wire::Payload(os::Buffer::copy_of(catalog))),
            std::string(os::as_text(kept))};
  } catch (const Error& error) {
    throw BadMessage(error.what());
  }
}

}  // namespace callsign::worker
