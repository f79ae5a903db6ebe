#include "files/checkpoint.hpp"

#include "files/tree.hpp"
#include "os/file.hpp"
#include "text/json.hpp"

#include <fmt/core.h>

namespace callsign::files {
namespace {

constexpr const char* notes_key = "callsign.notes";
constexpr const char* state_key = "callsign.state";

bool has_notes(const Value& value) {
  const auto* dict = value.get_if<Dict>();
  const Value* notes = dict != nullptr ? dict->find(notes_key) : nullptr;
  return notes != nullptr && notes->kind() == Value::Kind::dict && dict->find(state_key) != nullptr;
}

}  // namespace

Value Checkpoint::to_value() && {
  if (notes.empty() && !has_notes(state)) {
    return std::move(state);
  }
  Dict both;
  both.set(notes_key, std::move(notes));
  both.set(state_key, std::move(state));
  return both;
}

Checkpoint Checkpoint::from_value(Value value) {
  if (!has_notes(value)) {
    return {std::move(value)};
  }
  Dict& both = *value.get_if<Dict>();
  return {std::move(*both.find(state_key)), both.at(notes_key).as<Dict>()};
}

void Checkpoint::save(const std::filesystem::path& path) const {
  Safetensors contents = flatten(state, true);
  if (!notes.empty()) {
    contents.metadata[notes_key] = to_json(notes);
  }
  try {
    os::DraftFile file(path, os::DraftFile::Access::inherited);
    write_safetensors(file, std::move(contents));
    file.replace(true);
  } catch (const std::system_error& error) {
    throw BadFile(error.what());
  }
}

Checkpoint Checkpoint::load(const std::filesystem::path& path) {
  const os::Descriptor file = os::open_for_reading(path);
  try {
    // Copy the bytes: the file will be replaced, and a network file system then drops the old one.
    const Safetensors contents =
        parse_safetensors(os::Buffer::copy_of(os::map_file(file.get()).bytes()));
    const auto notes = contents.metadata.find(notes_key);
    return {unflatten(contents, std::nullopt, Depth::verified),
            notes != contents.metadata.end()
                ? parse_json(notes->second).value_or(Value()).as<Dict>()
                : Dict()};
  } catch (const Error& error) {
    throw BadFile(fmt::format("cannot read {}: {}", path.string(), error.what()));
  }
}

}  // namespace callsign::files
