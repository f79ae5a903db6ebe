#include "files/tree.hpp"

#include "bounds.hpp"
#include "files/npy.hpp"
#include "tensor_over.hpp"
#include "text/json.hpp"
#include "text/utf8.hpp"
#include "text/wording.hpp"
#include "text/words.hpp"

#include <fmt/core.h>

#include <bit>
#include <charconv>

namespace callsign::files {
namespace {

template <class Number>
Number from_hex(std::string_view text) {
  Number number = 0;
  if (text.size() != 2 * sizeof number ||
      std::from_chars(text.begin(), text.end(), number, 16).ptr != text.end()) {
    throw BadFile("its tree holds malformed hexadecimal");
  }
  return number;
}

Tensor make_tensor(DType dtype, const Shape& shape, const os::Buffer& bytes, Depth depth) {
  return depth == Depth::outline ? outline_tensor(dtype, shape)
                                 : with_valid_bools(Tensor::borrow(dtype, shape, bytes.data));
}

[[noreturn]] void refuse_entry(const std::string& entry, const std::vector<StoredTensor>& tensors) {
  std::vector<std::string> names;
  names.reserve(tensors.size());
  for (const StoredTensor& tensor : tensors) {
    names.push_back(tensor.name);
  }
  const std::string near = suggestion(entry, names);
  throw BadFile(fmt::format("it has no entry '{}'{}", entry,
                            near.empty() ? "; `callsign inspect` lists those that it has" : near));
}

/// Calls `visit(key, node)` for each item, if the node stands for a container.
template <class Visit>
bool for_each_child(const Value& node, const Visit& visit) {
  const auto* tagged = node.get_if<Dict>();
  const Value* pairs = tagged != nullptr ? tagged->find("dict") : nullptr;
  const Value* holder =
      tagged == nullptr ? &node : (pairs != nullptr ? pairs : tagged->find("tuple"));
  const List* items = holder != nullptr ? holder->items() : nullptr;
  for (std::size_t at = 0; items != nullptr && at < items->size(); ++at) {
    if (pairs == nullptr) {
      visit(Key(static_cast<Index>(at)), (*items)[at]);
    } else if (at + 1 < items->size()) {
      visit(detail::value_key((*items)[at]), (*items)[at + 1]);
      ++at;
    } else {
      throw BadFile("its tree has a key with no value");
    }
  }
  return items != nullptr;
}

void find_nodes(const Value& node, const std::string& path, const std::string& wanted,
                std::vector<const Value*>& found) {
  for_each_child(node, [&](const Key& key, const Value& child) {
    const std::string inner = child_path(path, key);
    if (inner == wanted) {
      found.push_back(&child);
    } else if (wanted.starts_with(inner)) {
      find_nodes(child, inner, wanted, found);
    }
  });
}

class Unflattener {
 public:
  Unflattener(const std::vector<StoredTensor>& tensors, Depth depth) : depth_(depth) {
    for (const StoredTensor& tensor : tensors) {
      unused_.emplace(tensor.name, &tensor);
    }
  }

  Value build(const Value& node) {
    const auto* tagged = node.get_if<Dict>();
    const bool is_dict = tagged != nullptr && tagged->find("dict") != nullptr;
    List items;
    Dict entries;
    const bool is_container = for_each_child(node, [&](const Key& key, const Value& child) {
      if (!is_dict) {
        items.push_back(build(child));
      } else if (!entries.set(key, build(child))) {
        throw BadFile("its tree has a key twice");
      }
    });
    if (!is_container) {
      return tagged != nullptr ? build_leaf(*tagged) : node;
    }
    if (tagged == nullptr) {
      return items;
    }
    return is_dict ? Value(std::move(entries)) : Value(Tuple{std::move(items)});
  }

  void require_all_used() const {
    if (!unused_.empty()) {
      throw BadFile(fmt::format("its tree doesn't mention the tensor {}", unused_.begin()->first));
    }
  }

 private:
  Value build_leaf(const Dict& node) {
    if (node.empty()) {
      throw BadFile("its tree holds an empty object");
    }
    const auto& tag = std::get<std::string>(node.begin()->first);
    const auto text = node.begin()->second.as<std::string>();
    if (tag == "tensor") {
      return build_tensor(take(text, node), node);
    }
    if (tag == "tagged" && is_tag(text)) {
      return Tagged(text, build(node.at("content")));
    }
    if (tag == "float") {
      return std::bit_cast<double>(from_hex<std::uint64_t>(text));
    }
    if (tag == "int") {
      return BigInt(text);
    }
    if (tag == "bytes") {
      Bytes bytes;
      for (std::size_t at = 0; at < text.size(); at += 2) {
        bytes.push_back(std::byte{from_hex<std::uint8_t>(std::string_view(text).substr(at, 2))});
      }
      return bytes;
    }
    if (tag != "long_bytes" && tag != "long_str") {
      throw BadFile(fmt::format("its tree holds the unknown kind '{}'", abridge(tag, 40)));
    }
    const std::span<const std::byte> bytes = take(text, node).bytes.bytes();
    if (tag == "long_str" && !is_utf8(os::as_text(bytes))) {
      throw BadFile(fmt::format("the text {} is not UTF-8", text));
    }
    return tag == "long_str" ? Value(os::as_text(bytes)) : Value(Bytes(bytes.begin(), bytes.end()));
  }

  Tensor build_tensor(const StoredTensor& stored, const Dict& node) const {
    const auto dtype = node.at("dtype").as<DType>();
    const auto shape = node.at("shape").as<Shape>();
    Shape stored_shape = shape;
    const bool as_pairs = stored_dtype(dtype) == nullptr;
    if (as_pairs) {
      stored_shape.push_back(2);
    }
    if (stored.dtype != stored_dtype(as_pairs ? DType::f64 : dtype) ||
        stored.shape != stored_shape) {
      throw BadFile(
          fmt::format("the dtype or shape of tensor {} is not what its tree says", stored.name));
    }
    return make_tensor(dtype, shape, stored.bytes, depth_);
  }

  const StoredTensor& take(const std::string& name, const Dict& node) {
    const auto found = unused_.extract(name);
    if (!found) {
      throw BadFile(fmt::format("the tensor {} is missing", abridge(name, 200)));
    }
    const Value* checksum = node.find("xxh3");
    if (depth_ == Depth::verified && checksum != nullptr &&
        *checksum != Value(checksum_of(found.mapped()->bytes.bytes()))) {
      throw BadFile(
          fmt::format("the tensor {} doesn't match its checksum; the file is damaged, or another "
                      "program has changed it",
                      name));
    }
    return *found.mapped();
  }

  Depth depth_;
  std::map<std::string, const StoredTensor*> unused_;
};

Value parse_tree(const std::map<std::string, std::string>& metadata) {
  if (metadata.contains(format_key) && metadata.at(format_key) != first_format &&
      metadata.at(format_key) != newest_format) {
    throw BadFile(
        fmt::format("it has format {}, and this Callsign reads up to {}; upgrade Callsign",
                    abridge(metadata.at(format_key), 20), newest_format));
  }
  if (!metadata.contains(format_key) || !metadata.contains(tree_key) ||
      !metadata.contains(checksum_key) ||
      metadata.at(checksum_key) != checksum_of(os::as_bytes(metadata.at(tree_key)))) {
    throw BadFile("its tree doesn't match its checksum; the file is damaged");
  }
  // A dict takes two levels of JSON, and so does a tensor.
  std::string problem;
  std::optional<Value> tree =
      parse_json(metadata.at(tree_key), &problem, 2 * bounds::max_nesting + 2);
  if (!tree) {
    throw BadFile("its tree is not JSON: " + abridge(problem, 300));
  }
  return std::move(*tree);
}

Value foreign_array(const StoredTensor& stored, Depth depth) {
  const Dict float8s{
      {"F8_E4M3", "float8_e4m3fn"}, {"F8_E5M2", "float8_e5m2"}, {"F8_E8M0", "float8_e8m0fnu"}};
  const Value* descr = float8s.find(stored.dtype);
  if (descr == nullptr) {
    return make_tensor(dtype_of_stored(stored), stored.shape, stored.bytes, depth);
  }
  if (detail::TensorOver::bytes_for(DType::u8, stored.shape) != stored.bytes.size) {
    throw BadFile(fmt::format("the shape of tensor {} doesn't match its bytes", stored.name));
  }
  return NpyArray{
      *descr, stored.shape,
      make_tensor(DType::u8, {static_cast<Index>(stored.bytes.size)}, stored.bytes, depth)}
      .tagged();
}

Value read_foreign(const Safetensors& contents, const std::optional<std::string>& entry,
                   Depth depth) {
  Dict tensors;
  for (const StoredTensor& stored : contents.tensors) {
    if (!entry || *entry == stored.name) {
      tensors.set(stored.name, foreign_array(stored, depth));
    }
  }
  if (entry && tensors.empty()) {
    refuse_entry(*entry, contents.tensors);
  }
  return entry ? tensors.at(*entry) : Value(std::move(tensors));
}

}  // namespace

Value unflatten(const Safetensors& contents, const std::optional<std::string>& entry, Depth depth) {
  const auto& metadata = contents.metadata;
  // Any one of these keys marks the file as ours, so damage to another can't make it look foreign.
  if (!metadata.contains(format_key) && !metadata.contains(tree_key) &&
      !metadata.contains(checksum_key)) {
    return read_foreign(contents, entry, depth);
  }
  const Value tree = parse_tree(metadata);
  Unflattener unflattener(contents.tensors, depth);
  if (!entry) {
    Value value = unflattener.build(tree);
    unflattener.require_all_used();
    return value;
  }
  std::vector<const Value*> found;
  find_nodes(tree, "", *entry, found);
  if (found.empty()) {
    refuse_entry(*entry, contents.tensors);
  }
  if (found.size() > 1) {
    throw BadFile(fmt::format("{} of its entries have the path '{}'; load what holds them",
                              found.size(), *entry));
  }
  return unflattener.build(*found.front());
}

}  // namespace callsign::files
