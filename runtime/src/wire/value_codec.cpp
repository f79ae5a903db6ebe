#include "wire/value_codec.hpp"

#include "tensor_over.hpp"
#include "text/utf8.hpp"
#include "text/words.hpp"
#include "wire/capnp.hpp"
#include "wire/flat_value.hpp"

#include <fmt/core.h>
#include <value.capnp.h>

#include <algorithm>
#include <array>

namespace callsign::wire {
namespace {

constexpr std::size_t padding_after(std::size_t size) { return -size % Tensor::alignment; }

os::Buffer padding(std::size_t size) {
  static constexpr std::array<std::byte, Tensor::alignment> zeros{};
  return os::Buffer::unowned({zeros.data(), padding_after(size)});
}

/// Applies the same limits to encoding and decoding, so that whatever is sent can be received.
class Budget {
 public:
  void enter(std::size_t items, int depth) {
    if (depth > bounds::max_nesting) {
      throw LimitExceeded(
          fmt::format("a value is nested deeper than {} levels", bounds::max_nesting));
    }
    items_ += items;
    if (items_ > bounds::max_items) {
      throw LimitExceeded(
          fmt::format("a value holds more than {} items in lists, tuples and dicts; use a tensor",
                      bounds::max_items));
    }
  }

 private:
  std::size_t items_ = 0;
};

bool holds_only_bools(const Tensor& tensor) {
  const auto* bytes = static_cast<const std::uint8_t*>(tensor.data());
  return tensor.dtype() != DType::boolean ||
         std::all_of(bytes, bytes + tensor.byte_size(),
                     [](std::uint8_t byte) { return byte <= 1; });
}

class Encoder {
  using As = References::Found::As;

 public:
  explicit Encoder(References* references) : references_(references) {}

  Payload encode(const Value& value) {
    constexpr std::size_t usual_bytes = 512;
    os::Buffer head =
        build_message<schema::Value>(usual_bytes, [&](auto root) { write(value, root, 0); });
    if (heap_.empty()) {
      return Payload(std::move(head));
    }
    heap_.front() = padding(head.size);
    return {std::move(head), std::move(heap_)};
  }

 private:
  void write(const Value& value, schema::Value::Builder out, int depth) {
    switch (value.kind()) {
      case Value::Kind::none:
        return out.setNone();
      case Value::Kind::boolean:
        return out.setBoolean(*value.get_if<bool>());
      case Value::Kind::integer:
        return out.setInteger(*value.get_if<std::int64_t>());
      case Value::Kind::big_integer:
        return write_blob(os::Buffer::unowned(os::as_bytes(value.get_if<BigInt>()->decimal())),
                          out.initBigInteger());
      case Value::Kind::real:
        return out.setReal(*value.get_if<double>());
      case Value::Kind::str:
        return write_str(*value.get_if<std::string>(), out);
      case Value::Kind::bytes:
        return write_blob(os::Buffer::unowned(*value.get_if<Bytes>()), out.initBytes());
      case Value::Kind::tensor:
        if (const auto referent = stand_in_for(*value.get_if<Tensor>())) {
          return write_reference(referent, out);
        }
        return write_tensor(*value.get_if<Tensor>(), out.initTensor());
      case Value::Kind::reference:
        return write_reference(detail::RefAccess::referent(*value.get_if<Ref>()), out);
      case Value::Kind::list:
      case Value::Kind::tuple:
        return write_items(value, out, depth + 1);
      case Value::Kind::dict:
        return write_dict(*value.get_if<Dict>(), out, depth + 1);
      case Value::Kind::tagged:
        return write_tagged(*value.get_if<Tagged>(), out.initTagged(), depth + 1);
    }
  }

  std::shared_ptr<detail::Referent> stand_in_for(const Tensor& tensor) const {
    const bool may = references_ != nullptr && references_->stand_in &&
                     tensor.byte_size() > bounds::max_inline_bytes;
    return may ? references_->stand_in(tensor) : nullptr;
  }

  void write_reference(const std::shared_ptr<detail::Referent>& referent,
                       schema::Value::Builder out) {
    if (references_ == nullptr) {
      throw NotData("a reference, a future or an actor can stand only in a call's arguments");
    }
    const auto [entry, is_new] = positions_.try_emplace(
        {referent.get(), passes_as_}, static_cast<std::uint32_t>(references_->found.size()));
    if (is_new) {
      references_->found.push_back({referent, passes_as_});
    }
    out.setInput(entry->second);
  }

  void write_str(const std::string& text, schema::Value::Builder out) {
    if (!is_utf8(text)) {
      throw NotData("a str must be UTF-8; pass other data as bytes");
    }
    write_blob(os::Buffer::unowned(os::as_bytes(text)), out.initStr());
  }

  void write_tensor(const Tensor& tensor, schema::Tensor::Builder out) {
    if (!holds_only_bools(tensor)) {
      throw NotData("a bool tensor holds a byte that is neither 0 nor 1");
    }
    out.setDtype(static_cast<schema::DType>(tensor.dtype()));
    out.setShape(kj::arrayPtr(tensor.shape().data(), tensor.shape().size()));
    write_blob({std::static_pointer_cast<const std::byte>(detail::TensorOver::elements_of(tensor)),
                tensor.byte_size()},
               out.initElements());
  }

  void write_items(const Value& value, schema::Value::Builder out, int depth) {
    const List& items = *value.items();
    budget_.enter(items.size(), depth);
    const auto count = static_cast<unsigned>(items.size());
    auto list = value.kind() == Value::Kind::list ? out.initList(count) : out.initTuple(count);
    for (unsigned position = 0; position < count; ++position) {
      write(items[position], list[position], depth);
    }
  }

  void write_dict(const Dict& dict, schema::Value::Builder out, int depth) {
    budget_.enter(dict.size(), depth);
    auto entries = out.initDict(static_cast<unsigned>(dict.size()));
    unsigned position = 0;
    for (const auto& [key, value] : dict) {
      auto entry = entries[position++];
      write(detail::key_value(key), entry.initKey(), depth);
      write(value, entry.initValue(), depth);
    }
  }

  void write_tagged(const Tagged& tagged, schema::Tagged::Builder out, int depth) {
    if (!is_tag(tagged.tag())) {
      throw NotData("a tag must be 1 to 256 ASCII letters, digits, dots and underscores");
    }
    budget_.enter(1, depth);
    out.setTag(tagged.tag());
    const As outer = std::exchange(
        passes_as_, tagged.tag() == detail::ref_tag
                        ? As::ref
                        : (tagged.tag() == detail::actor_tag ? As::actor : As::value));
    write(tagged.content(), out.initContent(), depth);
    passes_as_ = outer;
  }

  void write_blob(const os::Buffer& bytes, schema::Blob::Builder out) {
    // Many small tensors add up, so only the first mebibyte of them stays in the message.
    const std::size_t largest_here = here_bytes_ < mebibyte ? 16 * kibibyte : Tensor::alignment;
    if (bytes.size <= largest_here) {
      here_bytes_ += bytes.size;
      out.setHere(data_of(bytes.bytes()));
      return;
    }
    heap_.push_back(padding(heap_bytes_));
    heap_bytes_ += padding_after(heap_bytes_);
    auto range = out.initHeap();
    range.setOffset(heap_bytes_);
    range.setSize(bytes.size);
    heap_.push_back(bytes.owned() ? bytes : os::Buffer::copy_of(bytes.bytes()));
    heap_bytes_ += bytes.size;
  }

  References* references_;
  std::map<std::pair<const detail::Referent*, As>, std::uint32_t> positions_;
  As passes_as_ = As::value;
  Budget budget_;
  std::vector<os::Buffer> heap_;
  std::size_t heap_bytes_ = 0;
  std::size_t here_bytes_ = 0;
};

class Decoder {
 public:
  Decoder(os::Buffer whole, std::span<const Value> inputs)
      : whole_(std::move(whole)), inputs_(inputs) {}

  Value decode() {
    return read_message<schema::Value>(whole_.bytes(), [&](auto root, std::size_t head_bytes) {
      heap_start_ = head_bytes + padding_after(head_bytes);
      consumed_ = head_bytes;
      Value value = read(root, 0);
      if (consumed_ != whole_.size) {
        throw BadMessage("a payload has bytes that its value doesn't use");
      }
      return value;
    });
  }

 private:
  Value read(schema::Value::Reader in, int depth) {
    switch (in.which()) {
      case schema::Value::NONE:
        return {};
      case schema::Value::BOOLEAN:
        return in.getBoolean();
      case schema::Value::INTEGER:
        return in.getInteger();
      case schema::Value::BIG_INTEGER:
        return BigInt(read_str(in.getBigInteger()));
      case schema::Value::REAL:
        return in.getReal();
      case schema::Value::STR:
        return read_str(in.getStr());
      case schema::Value::BYTES: {
        const std::span<const std::byte> bytes = read_blob(in.getBytes()).bytes();
        return Bytes(bytes.begin(), bytes.end());
      }
      case schema::Value::TENSOR:
        return read_tensor(in.getTensor());
      case schema::Value::LIST:
        return read_items(in.getList(), depth + 1);
      case schema::Value::TUPLE:
        return Tuple{read_items(in.getTuple(), depth + 1)};
      case schema::Value::DICT:
        return read_dict(in.getDict(), depth + 1);
      case schema::Value::TAGGED:
        return read_tagged(in.getTagged(), depth + 1);
      case schema::Value::INPUT:
        if (in.getInput() >= inputs_.size()) {
          throw BadMessage("a value refers to an input that it doesn't have");
        }
        return inputs_[in.getInput()];
    }
    throw BadMessage(fmt::format("unknown kind of value {}", static_cast<int>(in.which())));
  }

  std::string read_str(schema::Blob::Reader in) {
    const std::string_view text = os::as_text(read_blob(in).bytes());
    if (!is_utf8(text)) {
      throw BadMessage("a str is not UTF-8");
    }
    return std::string(text);
  }

  Tensor read_tensor(schema::Tensor::Reader in) {
    const auto dtype = known_enum<DType>(in.getDtype(), detail::dtype_count, "dtype");
    const auto extents = in.getShape();
    if (extents.size() > Tensor::max_rank) {
      throw LimitExceeded(fmt::format("a tensor has more than {} dimensions", Tensor::max_rank));
    }
    Shape shape(extents.size());
    for (unsigned axis = 0; axis < extents.size(); ++axis) {
      shape[axis] = extents[axis];
    }
    const std::size_t needed = detail::TensorOver::bytes_for(dtype, shape);
    const os::Buffer elements = read_blob(in.getElements());
    if (elements.size != needed) {
      throw BadMessage(
          fmt::format("a tensor's shape needs {} bytes, but it has {}", needed, elements.size));
    }
    Tensor tensor = elements.owned()
                        ? Tensor::borrow(dtype, std::move(shape), elements.data)
                        : Tensor::copy_of(dtype, std::move(shape), elements.data.get());
    if (!holds_only_bools(tensor)) {
      throw BadMessage("a bool tensor holds a byte that is neither 0 nor 1");
    }
    return tensor;
  }

  List read_items(capnp::List<schema::Value>::Reader in, int depth) {
    budget_.enter(in.size(), depth);
    List items;
    items.reserve(in.size());
    for (const auto item : in) {
      items.push_back(read(item, depth));
    }
    return items;
  }

  Dict read_dict(capnp::List<schema::Entry>::Reader in, int depth) {
    budget_.enter(in.size(), depth);
    Dict dict;
    for (const auto entry : in) {
      const Value key = read(entry.getKey(), depth);
      if (key.kind() != Value::Kind::integer && key.kind() != Value::Kind::str) {
        throw BadMessage("a dict's key is neither an int nor a str");
      }
      if (!dict.set(detail::value_key(key), read(entry.getValue(), depth))) {
        throw BadMessage("a dict has a key twice");
      }
    }
    return dict;
  }

  Tagged read_tagged(schema::Tagged::Reader in, int depth) {
    budget_.enter(1, depth);
    std::string tag = text_of(in.getTag());
    if (!is_tag(tag)) {
      throw BadMessage("a value has a malformed tag");
    }
    return {std::move(tag), read(in.getContent(), depth)};
  }

  os::Buffer read_blob(schema::Blob::Reader in) {
    if (in.isHere()) {
      return os::Buffer::unowned(bytes_of(in.getHere()));
    }
    if (!in.isHeap()) {
      throw BadMessage("unknown kind of blob");
    }
    const std::size_t start = consumed_ + padding_after(consumed_);
    const std::uint64_t size = in.getHeap().getSize();
    if (in.getHeap().getOffset() != start - heap_start_ || start > whole_.size ||
        size > whole_.size - start) {
      throw BadMessage("a blob is out of place in its payload");
    }
    consumed_ = start + size;
    return whole_.slice(start, size);
  }

  os::Buffer whole_;
  std::span<const Value> inputs_;
  Budget budget_;
  std::size_t heap_start_ = 0;
  std::size_t consumed_ = 0;
};

}  // namespace

Payload encode_by_schema(const Value& value, References* references) {
  return Encoder(references).encode(value);
}

Value decode_by_schema(const Payload& payload, std::span<const Value> inputs) {
  return Decoder(payload.contiguous(), inputs).decode();
}

Payload encode_value(const Value& value, References* references) {
  os::Buffer flat = encode_flat(value);
  return flat.size > 0 ? Payload(std::move(flat)) : encode_by_schema(value, references);
}

Value decode_value(const Payload& payload, std::span<const Value> inputs) {
  if (payload.piece_count() == 1) {
    if (std::optional<Value> flat = decode_flat(payload.piece(0).bytes())) {
      return std::move(*flat);
    }
  }
  return decode_by_schema(payload, inputs);
}

}  // namespace callsign::wire
