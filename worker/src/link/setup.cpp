#include "link/setup.hpp"

#include "text/digest.hpp"
#include "wire/value_codec.hpp"

namespace callsign::worker {
namespace {

Value pack(std::string_view text) {
  const std::span<const std::byte> bytes = os::as_bytes(text);
  return Bytes(bytes.begin(), bytes.end());
}

std::string unpack(const Value& value) { return std::string(os::as_text(value.as<Bytes>())); }

/// Only what compiling needs.
Value pack_toolchain(const Toolchain& toolchain) {
  return Dict{{"command", pack_words(toolchain.command)},
              {"link", pack_words(toolchain.libraries.flags)},
              {"files", pack_map(toolchain.relies_on)},
              {"identity", toolchain.identity},
              {"time_limit", toolchain.time_limit.count()}};
}

Toolchain unpack_toolchain(const Value& fields) {
  return {unpack_words(fields.at("command")),
          {unpack_words(fields.at("link"))},
          unpack_map(fields.at("files")),
          fields.at("identity").as<std::string>(),
          Duration(fields.at("time_limit").as<Duration::rep>())};
}

Value pack_libraries(const std::vector<SharedLibrary>& libraries) {
  List packed;
  for (const SharedLibrary& library : libraries) {
    packed.push_back(pack_words({library.name, library.path, library.contents}));
  }
  return packed;
}

std::vector<SharedLibrary> unpack_libraries(const Value& packed) {
  std::vector<SharedLibrary> libraries;
  for (const Value& library : *packed.items()) {
    const Words words = unpack_words(library);
    libraries.push_back({words.at(0), words.at(1), words.at(2)});
  }
  return libraries;
}

}  // namespace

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

Value pack_map(const std::map<std::string, std::string>& map) {
  List packed;
  for (const auto& [key, text] : map) {
    packed.push_back(pack_words({key, text}));
  }
  return packed;
}

std::map<std::string, std::string> unpack_map(const Value& packed) {
  std::map<std::string, std::string> map;
  for (const Value& pair : packed.as<List>()) {
    const auto [key, text] = pair.as<std::tuple<Bytes, Bytes>>();
    map.emplace(os::as_text(key), os::as_text(text));
  }
  return map;
}

wire::Payload ExecutorSetup::encode() const {
  List packed_modules;
  for (const Module& module : modules) {
    packed_modules.emplace_back(
        Dict{{"path", pack(module.origin.path)},
             {"build", pack(module.origin.build)},
             {"code", pack(module.origin.study_keys.code)},
             {"format1_build", pack(module.origin.study_keys.format1_build)},
             {"absolute_path", pack(module.absolute_path)},
             {"digest", module.content_digest},
             {"toolchain", pack_toolchain(module.toolchain)},
             {"libraries", pack_libraries(module.shared_libraries)},
             {"sets_up", module.sets_up}});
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
    const StudyKeys keys{unpack(module.at("code")), unpack(module.at("format1_build"))};
    setup.modules.push_back({{unpack(module.at("path")), unpack(module.at("build")), keys},
                             unpack(module.at("absolute_path")),
                             module.at("digest").as<std::string>(),
                             unpack_toolchain(module.at("toolchain")),
                             unpack_libraries(module.at("libraries")),
                             module.at("sets_up").as<bool>()});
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
  return wire::encode_value(List{pack(os::as_text(encode_catalog(catalog).contiguous().bytes())),
                                 pack(kept), pack_map(files)});
}

LoadedModules LoadedModules::decode(const wire::Payload& payload) {
  try {
    const auto [catalog, kept, files] =
        wire::decode_value(payload).as<std::tuple<Bytes, Bytes, Value>>();
    return {decode_catalog(wire::Payload(os::Buffer::copy_of(catalog))),
            std::string(os::as_text(kept)), unpack_map(files)};
  } catch (const Error& error) {
    throw BadMessage(error.what());
  }
}

}  // namespace callsign::worker
