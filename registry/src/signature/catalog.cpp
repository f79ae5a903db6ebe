#include "signature/catalog.hpp"

#include "text/digest.hpp"
#include "wire/capnp_resources.hpp"
#include "wire/value_codec.hpp"

#include <fmt/core.h>
#include <signature.capnp.h>

namespace callsign {
namespace {

using wire::known_enum;
using wire::text_of;

template <class Item, class Builder, class Write>
void write_each(const std::vector<Item>& items, Builder out, const Write& write) {
  for (unsigned at = 0; at < items.size(); ++at) {
    write(items[at], out[at]);
  }
}

template <class Items>
unsigned count_of(const Items& items) {
  return static_cast<unsigned>(items.size());
}

void write_words(const std::vector<std::string>& words, capnp::List<capnp::Text>::Builder out) {
  for (unsigned at = 0; at < out.size(); ++at) {
    out.set(at, words[at]);
  }
}

void write_dimension(const Dimension& dimension, schema::Dimension::Builder out) {
  if (!dimension.name.empty()) {
    out.setNamed(dimension.name);
  } else if (dimension.fixed != detail::any_extent) {
    out.setFixed(dimension.fixed);
  }
}

void write_type(const Type& type, schema::Type::Builder out) {
  out.setKind(static_cast<schema::Type::Kind>(type.kind));
  if (type.dtype) {
    out.getElement().setDtype(static_cast<schema::DType>(*type.dtype));
  } else if (!type.dtype_variable.empty()) {
    out.getElement().setVariable(type.dtype_variable);
  }
  out.setSpelledPlainly(type.spelled_plainly);
  out.setOpen(type.open);
  out.setTag(type.tag);
  write_each(type.dimensions, out.initDimensions(count_of(type.dimensions)), write_dimension);
  write_each(type.items, out.initItems(count_of(type.items)), write_type);
  write_words(type.fields, out.initFields(count_of(type.fields)));
  write_words(type.optional_fields, out.initOptionalFields(count_of(type.optional_fields)));
}

void write_parameter(const Parameter& parameter, schema::Parameter::Builder out) {
  out.setName(parameter.name);
  write_type(parameter.type, out.initType());
  out.setIsStatic(parameter.is_static);
  out.setGathers(static_cast<schema::Parameter::Gathers>(parameter.gathers));
  if (parameter.default_value) {
    out.setDefault(
        wire::data_of(wire::encode_value(*parameter.default_value).contiguous().bytes()));
  }
}

void write_constraint(const Constraint& constraint, schema::Constraint::Builder out) {
  out.setVariable(constraint.variable);
  auto dtypes = out.initDtypes(count_of(constraint.dtypes));
  for (unsigned at = 0; at < dtypes.size(); ++at) {
    dtypes.set(at, static_cast<schema::DType>(constraint.dtypes[at]));
  }
}

void write_entry(const CatalogEntry& entry, schema::Function::Builder out) {
  const Signature& signature = entry.signature;
  auto fields = out.initSignature();
  fields.setName(signature.name);
  write_each(signature.parameters, fields.initParameters(count_of(signature.parameters)),
             write_parameter);
  write_type(signature.result, fields.initResult());
  write_each(signature.constraints, fields.initConstraints(count_of(signature.constraints)),
             write_constraint);
  out.setBuild(entry.build);
  out.setCode(entry.study_keys.code);
  out.setFormat1Build(entry.study_keys.format1_build);
  out.setModule(entry.module);
  out.setCache(entry.defaults.cache);
  auto keys = out.initResultKeys();
  keys.setCode(entry.result_keys.code);
  keys.setPackages(entry.result_keys.packages);
  keys.setScriptArguments(entry.result_keys.script_arguments);
  keys.setHasDefaultPaths(entry.result_keys.has_default_paths);
  out.setIsKernel(entry.is_kernel);
  out.setCpus(entry.defaults.cpus.value_or(-1));
  out.setRetries(entry.defaults.retries.value_or(-1));
  out.setTimeoutSeconds(entry.defaults.timeout ? entry.defaults.timeout->count() : 0);
  wire::write_resources(entry.defaults.resources,
                        out.initResources(count_of(entry.defaults.resources)));
  out.setRole(static_cast<schema::Function::Role>(entry.role));
  const std::vector<KernelConstant>& constants = entry.constants.all();
  auto names = out.initConstants(count_of(constants));
  for (unsigned at = 0; at < names.size(); ++at) {
    names.set(at, constants[at].name);
  }
}

void write_builds(const Catalog& catalog, schema::Catalog::Builder out) {
  std::map<std::string, const FileDigests*> builds;
  for (const CatalogEntry& entry : catalog) {
    if (entry.sources) {
      builds[entry.build] = entry.sources.get();
    }
  }
  auto list = out.initBuilds(count_of(builds));
  for (unsigned at = 0; const auto& [fingerprint, sources] : builds) {
    auto build = list[at++];
    build.setFingerprint(fingerprint);
    auto files = build.initFiles(count_of(*sources));
    for (unsigned file = 0; const auto& [path, digest] : *sources) {
      files[file].setPath(wire::data_of(os::as_bytes(path)));
      files[file++].setDigest(digest);
    }
  }
}

template <class Reader, class Read>
auto read_each(Reader in, const Read& read) {
  std::vector<decltype(read(in[0]))> items;
  for (const auto item : in) {
    items.push_back(read(item));
  }
  return items;
}

DType read_dtype(schema::DType dtype) {
  return known_enum<DType>(dtype, detail::dtype_count, "dtype");
}

Dimension read_dimension(schema::Dimension::Reader in) {
  return {in.isFixed() ? in.getFixed() : detail::any_extent,
          in.isNamed() ? text_of(in.getNamed()) : ""};
}

Type read_type(schema::Type::Reader in) {
  Type type{known_enum<Type::Kind>(in.getKind(), static_cast<int>(Type::Kind::tagged) + 1,
                                   "kind of type")};
  if (in.getElement().isDtype()) {
    type.dtype = read_dtype(in.getElement().getDtype());
  } else if (in.getElement().isVariable()) {
    type.dtype_variable = text_of(in.getElement().getVariable());
  }
  type.spelled_plainly = in.getSpelledPlainly();
  type.open = in.getOpen();
  type.tag = text_of(in.getTag());
  type.dimensions = read_each(in.getDimensions(), read_dimension);
  type.items = read_each(in.getItems(), read_type);
  type.fields = read_each(in.getFields(), text_of);
  type.optional_fields = read_each(in.getOptionalFields(), text_of);
  return type;
}

Parameter read_parameter(schema::Parameter::Reader in) {
  Parameter parameter{text_of(in.getName()), read_type(in.getType()), in.getIsStatic()};
  parameter.gathers = known_enum<Parameter::Gathers>(in.getGathers(), 3, "kind of parameter");
  if (const auto encoded = wire::bytes_of(in.getDefault()); !encoded.empty()) {
    parameter.default_value = wire::decode_value(wire::Payload(os::Buffer::copy_of(encoded)));
  }
  return parameter;
}

Constraint read_constraint(schema::Constraint::Reader in) {
  return {text_of(in.getVariable()), read_each(in.getDtypes(), read_dtype)};
}

FunctionDefaults read_defaults(schema::Function::Reader in) {
  FunctionDefaults defaults{.resources = wire::read_resources(in.getResources()),
                            .cache = in.getCache()};
  if (in.getCpus() >= 0) {
    defaults.cpus = std::min<double>(in.getCpus(), INT32_MAX);
  }
  if (in.getRetries() >= 0) {
    defaults.retries = in.getRetries();
  }
  if (in.getTimeoutSeconds() > 0) {
    defaults.timeout.emplace(in.getTimeoutSeconds());
  }
  return defaults;
}

CatalogEntry read_entry(schema::Function::Reader in) {
  const auto fields = in.getSignature();
  Signature signature{text_of(fields.getName()),
                      read_each(fields.getParameters(), read_parameter),
                      read_type(fields.getResult()),
                      read_each(fields.getConstraints(), read_constraint),
                      {}};
  const auto keys = in.getResultKeys();
  KernelConstants constants;
  try {
    resolve(signature);
    constants = KernelConstants(signature, read_each(in.getConstants(), text_of));
  } catch (const SignatureMismatch& error) {
    throw BadMessage("the signature of " + signature.name + " is invalid: " + error.what());
  }
  return {std::move(signature),
          text_of(in.getBuild()),
          text_of(in.getModule()),
          in.getIsKernel(),
          read_defaults(in),
          known_enum<Role>(in.getRole(), static_cast<int>(Role::method) + 1, "role"),
          std::move(constants),
          nullptr,
          {text_of(in.getCode()), text_of(in.getFormat1Build())},
          {text_of(keys.getCode()), text_of(keys.getPackages()), text_of(keys.getScriptArguments()),
           keys.getHasDefaultPaths()}};
}

Catalog read_catalog(schema::Catalog::Reader in, std::size_t /*used*/) {
  std::map<std::string, std::shared_ptr<const FileDigests>> sources;
  for (const auto build : in.getBuilds()) {
    FileDigests files;
    for (const auto file : build.getFiles()) {
      files.emplace(os::as_text(wire::bytes_of(file.getPath())), text_of(file.getDigest()));
    }
    sources[text_of(build.getFingerprint())] = std::make_shared<FileDigests>(std::move(files));
  }
  Catalog catalog = read_each(in.getFunctions(), read_entry);
  for (CatalogEntry& entry : catalog) {
    entry.sources = sources[entry.build];
  }
  return catalog;
}

}  // namespace

std::uint64_t ResultKeys::witness(std::string_view files) const {
  return checksum(
             os::as_bytes(fmt::format("{} {} {} {}", code, packages, script_arguments, files))) |
         1U;
}

void TakenNames::take(const std::string& name, const std::string& module) {
  if (const auto [taken, is_new] = module_of_name_.emplace(name, module); !is_new) {
    throw BadFile(fmt::format(
        "{} is registered by both {} and {}; rename one, or give it a version such as @2", name,
        taken->second, module));
  }
}

wire::Payload encode_catalog(const Catalog& catalog) {
  return wire::Payload(
      wire::build_message<schema::Catalog>(8 * kibibyte, [&](schema::Catalog::Builder out) {
        write_each(catalog, out.initFunctions(count_of(catalog)), write_entry);
        write_builds(catalog, out);
      }));
}

Catalog decode_catalog(const wire::Payload& payload) {
  return wire::read_message<schema::Catalog>(payload.contiguous().bytes(), read_catalog);
}

}  // namespace callsign
