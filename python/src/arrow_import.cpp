#include "arrow.hpp"

#include "tensor_over.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign::python {
namespace {

using Kind = Column::Layout::Kind;

struct ArrowArrayStream {
  int (*get_schema)(ArrowArrayStream*, ArrowSchema*);
  int (*get_next)(ArrowArrayStream*, ArrowArray*);
  const char* (*get_last_error)(ArrowArrayStream*);
  void (*release)(ArrowArrayStream*);
  void* private_data;
};

template <class Struct>
std::shared_ptr<Struct> make_released() {
  return {new Struct(), [](Struct* held) {
            if (held->release != nullptr) {
              held->release(held);
            }
            delete held;
          }};
}

template <class Struct>
std::shared_ptr<Struct> take_from(nb::handle capsule, const char* name) {
  auto* given = static_cast<Struct*>(PyCapsule_GetPointer(capsule.ptr(), name));
  if (given == nullptr) {
    throw nb::python_error();
  }
  std::shared_ptr<Struct> taken = make_released<Struct>();
  *taken = *given;
  given->release = nullptr;
  return taken;
}

List metadata_of(const char* encoded) {
  const auto number = [&] {
    std::int32_t value = 0;
    std::memcpy(&value, std::exchange(encoded, encoded + sizeof value), sizeof value);
    return value;
  };
  List texts;
  for (int left = encoded != nullptr ? 2 * number() : 0; left > 0; --left) {
    const std::int32_t size = number();
    const auto* start = reinterpret_cast<const std::byte*>(std::exchange(encoded, encoded + size));
    texts.emplace_back(Bytes(start, start + size));
  }
  return texts;
}

/// Some rows of an array. `first` counts from the start of its buffers.
struct Rows {
  const ArrowArray& array;
  Index first;
  Index count;
};

class Importer {
 public:
  explicit Importer(std::shared_ptr<void> owner) : owner_(std::move(owner)) {}

  Dict read(const ArrowSchema& schema, const ArrowArray& array, Index skipped, Index count) const {
    const std::string name = schema.name != nullptr ? schema.name : "";
    const std::optional<Column::Layout> layout = Column::Layout::of(schema.format);
    if (!layout) {
      throw NotData(
          fmt::format("has the column '{}', whose Arrow type ({}) is a union, a list view or "
                      "run-end encoded\n  cast it to another type",
                      name, schema.format));
    }
    const Rows rows{array, array.offset + skipped, count};
    Dict parts{
        {"name", name}, {"format", schema.format}, {"length", count}, {"flags", schema.flags}};
    if (schema.metadata != nullptr) {
      parts.set("metadata", metadata_of(schema.metadata));
    }
    if (layout->kind != Kind::null && array.null_count != 0 && array.buffers[0] != nullptr) {
      parts.set("valid", bits(rows, 0));
    }
    std::pair<Index, Index> items{rows.first * layout->width, count * layout->width};
    if (schema.format[0] == 'v') {
      read_views(rows, parts);
    } else if (layout->kind == Kind::text || layout->kind == Kind::list) {
      items = layout->dtype == DType::i32 ? read_offsets<std::int32_t>(rows, parts)
                                          : read_offsets<Index>(rows, parts);
    }
    if (layout->kind == Kind::bits) {
      parts.set("values", bits(rows, 1));
    } else if (layout->kind == Kind::fixed) {
      parts.set("values", slice(array.buffers[1], layout->dtype, items.first, items.second));
    } else if (layout->kind == Kind::text && schema.format[0] != 'v') {
      parts.set("values", slice(array.buffers[2], DType::u8, items.first, items.second));
    }
    List children;
    for (Index at = 0; at < schema.n_children; ++at) {
      children.emplace_back(
          read(*schema.children[at], *array.children[at], items.first, items.second));
    }
    if (!children.empty()) {
      parts.set("children", std::move(children));
    }
    if (schema.dictionary != nullptr) {
      parts.set("dictionary",
                read(*schema.dictionary, *array.dictionary, 0, array.dictionary->length));
      zero_null_codes(parts);
    }
    return parts;
  }

 private:
  static bool is_set(const void* bits, Index at) {
    return (static_cast<const std::uint8_t*>(bits)[at / 8] >> (at % 8) & 1) != 0;
  }

  Tensor slice(const void* buffer, DType dtype, Index first, Index count) const {
    const auto* start = static_cast<const std::byte*>(buffer);
    return count == 0 ? Tensor::zeros(dtype, {0})
                      : detail::TensorOver::unaligned(
                            dtype, {count},
                            {owner_, start + static_cast<std::size_t>(first) * dtype_size(dtype)});
  }

  static Tensor bits(const Rows& rows, int buffer) {
    std::vector<std::uint8_t> packed(static_cast<std::size_t>((rows.count + 7) / 8));
    const auto* source = static_cast<const std::uint8_t*>(rows.array.buffers[buffer]);
    const Index copied = rows.first % 8 == 0 ? rows.count / 8 : 0;
    std::copy_n(source + rows.first / 8, copied, packed.begin());
    for (Index row = 8 * copied; row < rows.count; ++row) {
      packed[static_cast<std::size_t>(row / 8)] |=
          static_cast<std::uint8_t>((is_set(source, rows.first + row) ? 1 : 0) << (row % 8));
    }
    return Tensor::of(packed);
  }

  /// Returns the first item that the rows hold, and how many they hold.
  template <class Offset>
  std::pair<Index, Index> read_offsets(const Rows& rows, Dict& parts) const {
    if (rows.count == 0) {
      parts.set("offsets", Tensor::zeros(dtype_of<Offset>, {1}));
      return {0, 0};
    }
    const Offset* given = static_cast<const Offset*>(rows.array.buffers[1]) + rows.first;
    Tensor offsets = slice(given, dtype_of<Offset>, 0, rows.count + 1);
    if (given[0] != 0) {
      offsets = Tensor::uninitialized(dtype_of<Offset>, {rows.count + 1});
      std::transform(given, given + rows.count + 1,
                     static_cast<Offset*>(detail::TensorOver::elements_to_fill(offsets)),
                     [&](Offset each) { return each - given[0]; });
    }
    parts.set("offsets", offsets);
    return {given[0], given[rows.count] - given[0]};
  }

  /// Views point into buffers that other rows share, so their strings are copied out in order.
  static void read_views(const Rows& rows, Dict& parts) {
    const ArrowView* views = static_cast<const ArrowView*>(rows.array.buffers[1]) + rows.first;
    const void* valid = rows.array.null_count != 0 ? rows.array.buffers[0] : nullptr;
    Tensor offsets = Tensor::zeros(DType::i64, {rows.count + 1});
    auto* ends = static_cast<Index*>(detail::TensorOver::elements_to_fill(offsets));
    for (Index row = 0; row < rows.count; ++row) {
      ends[row + 1] =
          ends[row] + (valid == nullptr || is_set(valid, rows.first + row) ? views[row].length : 0);
    }
    Tensor text = Tensor::uninitialized(DType::u8, {ends[rows.count]});
    auto* out = static_cast<char*>(detail::TensorOver::elements_to_fill(text));
    for (Index row = 0; row < rows.count; ++row) {
      const ArrowView& view = views[row];
      const Index length = ends[row + 1] - ends[row];
      const char* start =
          length <= ArrowView::max_inline
              ? reinterpret_cast<const char*>(&view) + sizeof view.length
              : static_cast<const char*>(rows.array.buffers[2 + view.buffer]) + view.offset;
      std::copy_n(start, length, out + ends[row]);
    }
    parts.set("offsets", offsets);
    parts.set("values", text);
  }

  static void zero_null_codes(Dict& parts) {
    if (const Value* valid = parts.find("valid")) {
      const auto given = parts.at("values").as<Tensor>();
      Tensor codes = Tensor::copy_of(given.dtype(), given.shape(), given.data());
      auto* bytes = static_cast<std::byte*>(detail::TensorOver::elements_to_fill(codes));
      const std::size_t width = dtype_size(codes.dtype());
      for (Index row = 0; row < codes.size(); ++row) {
        if (!is_set(valid->get_if<Tensor>()->data(), row)) {
          std::memset(bytes + static_cast<std::size_t>(row) * width, 0, width);
        }
      }
      parts.set("values", codes);
    }
  }

  std::shared_ptr<void> owner_;
};

}  // namespace

Dict import_column(nb::handle schema, nb::handle array) {
  std::shared_ptr<ArrowSchema> type = make_released<ArrowSchema>();
  std::shared_ptr<ArrowArray> data = make_released<ArrowArray>();
  if (array.is_none()) {
    const auto stream = take_from<ArrowArrayStream>(schema, "arrow_array_stream");
    const std::shared_ptr<ArrowArray> second = make_released<ArrowArray>();
    if (stream->get_schema(stream.get(), type.get()) != 0 ||
        stream->get_next(stream.get(), data.get()) != 0 || data->release == nullptr ||
        stream->get_next(stream.get(), second.get()) != 0 || second->release != nullptr) {
      throw NotData("is a table that its library doesn't give as one Arrow batch");
    }
  } else {
    type = take_from<ArrowSchema>(schema, "arrow_schema");
    data = take_from<ArrowArray>(array, "arrow_array");
  }
  return Importer(data).read(*type, *data, 0, data->length);
}

}  // namespace callsign::python
