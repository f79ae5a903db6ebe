#include "link/setup.hpp"

#include "text/digest.hpp"
#include "wire/value_codec.hpp"

namespace callsign::worker {
namespace {

/// The fields of each struct that travel. A toolchain sends only those that compiling needs.
template <class Struct>
auto fields_of(Struct& of) {
  using Plain = std::remove_const_t<Struct>;
  if constexpr (std::is_same_v<Plain, Toolchain>) {
    return std::tie(of.command, of.libraries.flags, of.relies_on, of.identity, of.time_limit,
                    of.cuda);
  } else if constexpr (std::is_same_v<Plain, Toolchain::Cuda>) {
    return std::tie(of.preprocess, of.architectures);
  } else if constexpr (std::is_same_v<Plain, SharedLibrary>) {
    return std::tie(of.name, of.path, of.contents);
  } else if constexpr (std::is_same_v<Plain, ExecutorSetup::Module>) {
    return std::tie(of.origin.path, of.origin.build, of.origin.study_keys.code,
                    of.origin.study_keys.format1_build, of.origin.packages, of.absolute_path,
                    of.content_digest, of.toolchain, of.shared_libraries, of.sets_up,
                    of.precompiled);
  } else if constexpr (std::is_same_v<Plain, ExecutorSetup::Programs>) {
    return std::tie(of.directory, of.python, of.metric_patterns);
  } else if constexpr (std::is_same_v<Plain, ExecutorSetup>) {
    return std::tie(of.modules, of.programs, of.cache.directory, of.cache.max_bytes, of.cpus,
                    of.catalog_digest, of.kept, of.build_id, of.script_arguments,
                    of.variants_in_use);
  } else {
    return std::tie(of.first, of.second);
  }
}

template <class T>
Value pack(const T& item) {
  if constexpr (std::is_convertible_v<T, std::string>) {
    const std::string& text = item;
    return Bytes(os::as_bytes(text).begin(), os::as_bytes(text).end());
  } else if constexpr (std::is_arithmetic_v<T>) {
    return item;
  } else if constexpr (std::is_same_v<T, Duration>) {
    return item.count();
  } else if constexpr (requires { item.has_value(); }) {
    return item ? pack(*item) : Value();
  } else if constexpr (requires { item.begin(); }) {
    List items;
    for (const auto& each : item) {
      items.push_back(pack(each));
    }
    return items;
  } else {
    return std::apply([](const auto&... field) { return List{pack(field)...}; }, fields_of(item));
  }
}

template <class T>
T unpack(const Value& packed) {
  T item{};
  if constexpr (std::is_convertible_v<T, std::string>) {
    item = std::string(os::as_text(packed.as<Bytes>()));
  } else if constexpr (std::is_arithmetic_v<T>) {
    item = packed.as<T>();
  } else if constexpr (std::is_same_v<T, Duration>) {
    item = Duration(packed.as<Duration::rep>());
  } else if constexpr (requires { item.has_value(); }) {
    item = packed.is_none() ? T() : unpack<typename T::value_type>(packed);
  } else if constexpr (requires { typename T::mapped_type; }) {
    const auto pairs = unpack<std::vector<std::pair<std::string, std::string>>>(packed);
    item.insert(pairs.begin(), pairs.end());
  } else if constexpr (requires { item.begin(); }) {
    for (const Value& each : packed.as<List>()) {
      item.push_back(unpack<typename T::value_type>(each));
    }
  } else {
    const List fields = packed.as<List>();
    std::size_t at = 0;
    std::apply([&]<class... Fields>(
                   Fields&... field) { ((field = unpack<Fields>(fields.at(at++))), ...); },
               fields_of(item));
  }
  return item;
}

}  // namespace

Value pack_words(const Words& words) { return pack(words); }
Words unpack_words(const Value& packed) { return unpack<Words>(packed); }
Value pack_map(const FileDigests& map) { return pack(map); }
FileDigests unpack_map(const Value& packed) { return unpack<FileDigests>(packed); }

wire::Payload ExecutorSetup::encode() const { return wire::encode_value(pack(*this)); }

ExecutorSetup ExecutorSetup::decode(const wire::Payload& payload) {
  return unpack<ExecutorSetup>(wire::decode_value(payload));
}

std::string LoadedModules::catalog_digest() const {
  // Defaults may vary between executors, as a timestamp does. Drivers use the first executor's.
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
      List{pack(std::string(os::as_text(encode_catalog(catalog).contiguous().bytes()))), pack(kept),
           pack_map(files)});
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
