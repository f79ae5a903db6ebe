// Carries Value across the ABI. Executors and modules each compile their own copy.
#pragma once

#include <callsign/bridge.hpp>
#include <callsign/value.hpp>

namespace callsign::detail {

/// Describes `tensor` for the ABI without copying it. It must outlive the result.
inline abi::Tensor lend(const Tensor& tensor) {
  return {const_cast<void*>(tensor.data()),
          tensor.shape().data(),
          static_cast<std::uint32_t>(tensor.rank()),
          tensor.dtype(),
          const_cast<Tensor*>(&tensor),
          [](void* owner) -> void* { return new Tensor(*static_cast<const Tensor*>(owner)); },
          [](void* retained) { delete static_cast<Tensor*>(retained); }};
}

inline Tensor from_abi(const abi::Tensor& tensor) {
  Shape shape(tensor.shape, tensor.shape + tensor.rank);
  if (tensor.retain == nullptr) {
    return Tensor::copy_of(tensor.dtype, std::move(shape), tensor.data);
  }
  const std::shared_ptr<void> retained(tensor.retain(tensor.owner), tensor.release);
  return Tensor::borrow(tensor.dtype, std::move(shape), {retained, tensor.data});
}

inline Value from_abi(const abi::Value& value) {
  using Kind = abi::Value::Kind;
  switch (value.kind) {
    case Kind::none:
      return {};
    case Kind::boolean:
      return value.integer != 0;
    case Kind::integer:
      return value.size == 0 ? Value(value.integer)
                             : Value(static_cast<std::uint64_t>(value.integer));
    case Kind::big_integer:
      return BigInt(std::string(value.bytes, value.size));
    case Kind::real:
      return value.real;
    case Kind::str:
      return std::string(value.bytes, value.size);
    case Kind::bytes: {
      const auto* start = reinterpret_cast<const std::byte*>(value.bytes);
      return Bytes(start, start + value.size);
    }
    case Kind::tensor:
      return from_abi(*value.tensor);
    case Kind::list:
    case Kind::tuple: {
      List items;
      items.reserve(value.size);
      for (std::uint64_t at = 0; at < value.size; ++at) {
        items.push_back(from_abi(value.items[at]));
      }
      return value.kind == Kind::list ? Value(std::move(items)) : Value(Tuple{std::move(items)});
    }
    case Kind::dict: {
      Dict dict;
      for (std::uint64_t at = 0; at + 1 < value.size; at += 2) {
        dict.set(value_key(from_abi(value.items[at])), from_abi(value.items[at + 1]));
      }
      return dict;
    }
    case Kind::tagged:
      return Tagged(from_abi(value.items[0]).as<std::string>(), from_abi(value.items[1]));
    case Kind::reference: {
      const abi::Reference& lent = *value.reference;
      const std::shared_ptr<void> retained(lent.retain(lent.owner), lent.release);
      return Ref({retained, static_cast<Referent*>(lent.referent)});
    }
  }
  throw NotData("a value is of a kind that this side of the module ABI doesn't know");
}

abi::Value to_abi(const Value& value, Scratch& scratch);

inline const abi::Value* to_abi(const List& items, Scratch& scratch) {
  auto* lent = scratch.array<abi::Value>(items.size());
  for (std::size_t at = 0; at < items.size(); ++at) {
    lent[at] = to_abi(items[at], scratch);
  }
  return lent;
}

/// The result points into `value` and `scratch`.
inline abi::Value to_abi(const Value& value, Scratch& scratch) {
  abi::Value lent = abi_value(static_cast<abi::Value::Kind>(value.kind()));
  if (const auto* flag = value.get_if<bool>()) {
    lent.integer = *flag ? 1 : 0;
  } else if (const auto* integer = value.get_if<std::int64_t>()) {
    lent.integer = *integer;
  } else if (const auto* big = value.get_if<BigInt>()) {
    if (const std::optional<std::uint64_t> wide = narrowed<std::uint64_t>(*big)) {
      return Bridge<std::uint64_t>::to(*wide, scratch);
    }
    lent.bytes = big->decimal().data();
    lent.size = big->decimal().size();
  } else if (const auto* real = value.get_if<double>()) {
    lent.real = *real;
  } else if (const auto* text = value.get_if<std::string>()) {
    lent.bytes = text->data();
    lent.size = text->size();
  } else if (const auto* bytes = value.get_if<Bytes>()) {
    lent.bytes = reinterpret_cast<const char*>(bytes->data());
    lent.size = bytes->size();
  } else if (const auto* tensor = value.get_if<Tensor>()) {
    lent = abi_tensor(lend(*tensor), scratch);
  } else if (const List* items = value.items()) {
    lent.items = to_abi(*items, scratch);
    lent.size = items->size();
  } else if (const auto* dict = value.get_if<Dict>()) {
    auto* entries = scratch.array<abi::Value>(2 * dict->size());
    for (const Dict::Entry& entry : *dict) {
      entries[lent.size++] = to_abi(scratch.keep(key_value(entry.first)), scratch);
      entries[lent.size++] = to_abi(entry.second, scratch);
    }
    lent.items = entries;
  } else if (const auto* tagged = value.get_if<Tagged>()) {
    auto* parts = scratch.array<abi::Value>(lent.size = 2);
    parts[0] = to_abi(scratch.keep(Value(tagged->tag())), scratch);
    parts[1] = to_abi(tagged->content(), scratch);
    lent.items = parts;
  } else if (const auto* ref = value.get_if<Ref>()) {
    lent.reference = &scratch.keep(abi::Reference{
        RefAccess::referent(*ref).get(), const_cast<Ref*>(ref),
        [](void* owner) -> void* { return new Ref(*static_cast<const Ref*>(owner)); },
        [](void* retained) { delete static_cast<Ref*>(retained); }});
  }
  return lent;
}

}  // namespace callsign::detail
