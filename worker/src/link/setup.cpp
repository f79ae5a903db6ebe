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

}  // namespace

wire::Payload ExecutorSetup::encode() const {
  List packed_modules;
  for (const Module& module : modules) {
    packed_modules.emplace_back(Dict{{"path", pack(module.origin.path)},
                                     {"build", pack(module.origin.build)},
                                     {"has_source", module.origin.has_source},
                                     {"absolute_path", pack(module.absolute_path)},
                                     {"digest", module.content_digest}});
  }
  List command;
  for (const std::string& word : toolchain.command) {
    command.push_back(pack(word));
  }
  return wire::encode_value(Dict{{"modules", packed_modules},
                                 {"command", command},
                                 {"identity", toolchain.identity},
                                 {"cache", pack(cache_directory)},
                                 {"cpus", cpus},
                                 {"catalog", catalog_digest},
                                 {"kept", pack(kept)},
                                 {"build_id", pack(build_id)}});
}

ExecutorSetup ExecutorSetup::decode(const wire::Payload& payload) {
  const Value fields = wire::decode_value(payload);
  ExecutorSetup setup;
  for (const Value& module : *fields.at("modules").items()) {
    setup.modules.push_back({{unpack(module.at("path")), unpack(module.at("build")),
                              module.at("has_source").as<bool>()},
                             unpack(module.at("absolute_path")),
                             module.at("digest").as<std::string>()});
  }
  for (const Value& word : *fields.at("command").items()) {
    setup.toolchain.command.push_back(unpack(word));
  }
  setup.toolchain.identity = fields.at("identity").as<std::string>();
  setup.cache_directory = unpack(fields.at("cache"));
  setup.cpus = fields.at("cpus").as<std::uint32_t>();
  setup.catalog_digest = fields.at("catalog").as<std::string>();
  setup.kept = unpack(fields.at("kept"));
  setup.build_id = unpack(fields.at("build_id"));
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
