#include "files/tree.hpp"

#include "bounds.hpp"
#include "text/digest.hpp"
#include "text/json.hpp"
#include "text/utf8.hpp"
#include "text/words.hpp"

#include <fmt/core.h>

#include <bit>
#include <cmath>
#include <set>

namespace callsign::files {
namespace {

/// Longer text and bytes are stored as tensors, since the header's size is limited.
constexpr std::size_t longest_in_header = 64 * kibibyte;

class Flattener {
 public:
  explicit Flattener(bool with_checksums) : with_checksums_(with_checksums) {}

  Safetensors run(const Value& value) {
    const std::string tree = to_json(describe(value, "", 0));
    contents_.metadata = {{format_key, has_tags_ ? newest_format : first_format},
                          {tree_key, tree},
                          {checksum_key, checksum_of(os::as_bytes(tree))}};
    return std::move(contents_);
  }

 private:
  /// A value that would not survive a round trip through plain JSON becomes a tagged object.
  Value describe(const Value& value, const std::string& path, int depth) {
    if (const auto* tensor = value.get_if<Tensor>()) {
      return describe_tensor(*tensor, path);
    }
    if (const auto* text = value.get_if<std::string>()) {
      require_utf8(*text, path);
      return text->size() <= longest_in_header ? value
                                               : store_bytes("long_str", os::as_bytes(*text), path);
    }
    if (const auto* bytes = value.get_if<Bytes>()) {
      return bytes->size() <= longest_in_header ? Dict{{"bytes", to_hex(os::as_text(*bytes))}}
                                                : store_bytes("long_bytes", *bytes, path);
    }
    if (const auto* real = value.get_if<double>(); real != nullptr && !std::isfinite(*real)) {
      return Dict{{"float", fmt::format("{:016x}", std::bit_cast<std::uint64_t>(*real))}};
    }
    if (value.kind() == Value::Kind::reference) {
      throw NotData(fmt::format("'{}' is a reference or a future; save its value", path));
    }
    if (const auto* big = value.get_if<BigInt>()) {
      return Dict{{"int", big->decimal()}};
    }
    return value.items() != nullptr || value.kind() == Value::Kind::dict ||
                   value.kind() == Value::Kind::tagged
               ? describe_container(value, path, depth + 1)
               : value;
  }

  Value describe_container(const Value& value, const std::string& path, int depth) {
    if (depth > bounds::max_nesting) {
      throw LimitExceeded(
          fmt::format("a value is nested deeper than {} levels", bounds::max_nesting));
    }
    if (const auto* tagged = value.get_if<Tagged>()) {
      if (!is_tag(tagged->tag())) {
        throw NotData(fmt::format("the value at '{}' has a malformed tag", path));
      }
      has_tags_ = true;
      Dict node{{"tagged", tagged->tag()}};
      node.set("content", describe(tagged->content(), path, depth));
      return node;
    }
    List described;
    if (const List* items = value.items()) {
      for (const Value& item : *items) {
        described.push_back(
            describe(item, child_path(path, static_cast<Index>(described.size())), depth));
      }
    } else {
      for (const auto& [key, item] : *value.get_if<Dict>()) {
        require_utf8(child_path("", key), path);
        described.push_back(detail::key_value(key));
        described.push_back(describe(item, child_path(path, key), depth));
      }
    }
    if (value.kind() == Value::Kind::list) {
      return described;
    }
    Dict tagged;
    tagged.set(value.kind() == Value::Kind::tuple ? "tuple" : "dict", std::move(described));
    return tagged;
  }

  static void require_utf8(const std::string& text, const std::string& path) {
    if (!is_utf8(text)) {
      throw NotData(fmt::format("a str at '{}' is not UTF-8; keep other data as bytes", path));
    }
  }

  Value describe_tensor(const Tensor& tensor, const std::string& path) {
    Shape shape = tensor.shape();
    const bool as_pairs = stored_dtype(tensor.dtype()) == nullptr;
    if (as_pairs) {
      shape.push_back(2);
    }
    const os::Buffer bytes =
        os::Buffer::unowned({static_cast<const std::byte*>(tensor.data()), tensor.byte_size()});
    Dict described =
        store("tensor", {path, stored_dtype(as_pairs ? DType::f64 : tensor.dtype()), shape, bytes});
    described.set("dtype", dtype_name(tensor.dtype()));
    described.set("shape", to_value(tensor.shape()));
    return described;
  }

  Dict store_bytes(const char* tag, std::span<const std::byte> bytes, const std::string& path) {
    return store(tag, {path,
                       stored_dtype(DType::u8),
                       {static_cast<Index>(bytes.size())},
                       os::Buffer::unowned(bytes)});
  }

  Dict store(const char* tag, StoredTensor tensor) {
    // Paths can collide, as for the keys 1 and "1". The tree records the unique name chosen here.
    const std::string wanted = tensor.name.empty() ? "value" : tensor.name;
    tensor.name = wanted;
    for (int number = 2; !names_.insert(tensor.name).second; ++number) {
      tensor.name = fmt::format("{}~{}", wanted, number);
    }
    Dict described{{tag, tensor.name}};
    if (with_checksums_) {
      described.set("xxh3", checksum_of(tensor.bytes.bytes()));
    }
    contents_.tensors.push_back(std::move(tensor));
    return described;
  }

  bool with_checksums_;
  bool has_tags_ = false;
  Safetensors contents_;
  std::set<std::string> names_{std::string(metadata_key)};
};

}  // namespace

std::string checksum_of(std::span<const std::byte> bytes) {
  return fmt::format("{:016x}", checksum(bytes));
}

std::string child_path(const std::string& parent, const Key& key) {
  const auto* text = std::get_if<std::string>(&key);
  return (parent.empty() ? "" : parent + "/") + (text != nullptr ? *text : detail::quote_key(key));
}

Safetensors flatten(const Value& value, bool with_checksums) {
  return Flattener(with_checksums).run(value);
}

}  // namespace callsign::files
