#include <callsign/files.hpp>

#include "files/npy.hpp"
#include "files/npz.hpp"
#include "files/pickle.hpp"
#include "files/reference.hpp"
#include "files/structure.hpp"
#include "files/table_file.hpp"
#include "files/tree.hpp"
#include "os/file.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign {
namespace {

namespace fs = std::filesystem;
using files::Depth;

void copy_tensors(Value& value) {
  if (const auto* tensor = value.get_if<Tensor>()) {
    value = Tensor::copy_of(tensor->dtype(), tensor->shape(), tensor->data());
  } else if (List* items = value.items()) {
    std::ranges::for_each(*items, copy_tensors);
  } else if (auto* tagged = value.get_if<Tagged>()) {
    copy_tensors(tagged->content());
  } else if (auto* dict = value.get_if<Dict>()) {
    for (const Dict::Entry& entry : *dict) {
      copy_tensors(*dict->find(entry.first));
    }
  }
}

Value read_contents(const fs::path& path, const os::Buffer& contents, const LoadOptions& options,
                    Depth depth) {
  const std::optional<std::string>& entry = options.entry;
  std::string_view rest = os::as_text(contents.bytes());
  if (files::starts_as_safetensors(rest)) {
    Value value = files::unflatten(files::parse_safetensors(contents), entry, depth);
    if (!options.mmap) {
      copy_tensors(value);
    }
    return value;
  }
  if (rest.starts_with("PK")) {
    Dict arrays = files::read_npz(path, entry, depth);
    return entry ? arrays.at(*entry) : files::sparse_or_dict(std::move(arrays));
  }
  if (files::starts_as_npy(rest)) {
    if (entry) {
      throw BadFile(fmt::format("it holds a single array, so it has no entry '{}'", *entry));
    }
    const auto read = [&](std::span<std::byte> bytes) {
      rest.remove_prefix(rest.copy(reinterpret_cast<char*>(bytes.data()), bytes.size()));
    };
    return files::read_npy({rest.size(), read}, depth);
  }
  if (rest.empty()) {
    throw BadFile("it is empty");
  }
  if (rest.starts_with("version https://git-lfs")) {
    throw BadFile("it is a Git LFS pointer; fetch the file itself with `git lfs pull`");
  }
  if (path.extension() == ".safetensors" &&
      !(files::starts_as_pickle(rest) && rest.size() > 3 && rest[2] != 0)) {
    // The name says safetensors, so that parser gives the most useful error.
    files::parse_safetensors(contents);
  }
  if (files::starts_as_pickle(rest)) {
    files::refuse_pickle();
  }
  throw BadFile("it is not a safetensors, .npy or .npz file");
}

Value read_file(const fs::path& path, const LoadOptions& options, Depth depth) {
  const os::Descriptor file =
      files::has_pickle_name(path) ? os::Descriptor() : os::open_for_reading(path);
  try {
    if (!file) {
      files::refuse_pickle();
    }
    if (!fs::is_regular_file(path)) {
      throw BadFile("it is a pipe or a device, which can't be mapped; save it to a file first");
    }
    return read_contents(path, os::map_copy_on_write(file.get()), options, depth);
  } catch (const Error& error) {
    throw BadFile(fmt::format("cannot read {}: {}", path.string(), error.what()));
  }
}

}  // namespace

Matched load_matching(const fs::path& path, const LoadOptions& options) {
  Value value = read_file(path, options, options.verify ? Depth::verified : Depth::unverified);
  return options.like ? files::match_structure(value, *options.like)
                      : Matched{std::move(value), {}};
}

Value load(const fs::path& path, const LoadOptions& options) {
  return files::require_match(load_matching(path, options), path.string());
}

Value files::load_outline(const fs::path& path) {
  return read_file(path, {.mmap = true}, Depth::outline);
}

Value files::load_reference(std::string_view reference, const fs::path& base,
                            const Dict& column_types) {
  // Both a path and a key may hold colons, so the longest prefix that is a file wins.
  std::error_code ignored;
  for (std::size_t end = reference.size(); end != std::string_view::npos && end > 0;
       end = reference.rfind(':', end - 1)) {
    if (const fs::path path = base / reference.substr(0, end); fs::exists(path, ignored)) {
      if (end == reference.size() && has_table_name(path)) {
        return load_table(path, column_types);
      }
      return end == reference.size()
                 ? load(path)
                 : load(path, {.entry = std::string(reference.substr(end + 1))});
    }
  }
  return load(base / reference.substr(0, reference.rfind(':')));
}

}  // namespace callsign
