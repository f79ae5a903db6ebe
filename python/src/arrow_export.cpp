#include "arrow.hpp"

#include "os/descriptor.hpp"
#include "text/utf8.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <numeric>

namespace callsign::python {
namespace {

using Kind = Column::Layout::Kind;

/// What an exported struct points to. A consumer may move a child out, so each frees only its own.
template <class Struct>
struct ArrowParts {
  explicit ArrowParts(const Column& of) : column(of), children(of.children().size()) {
    for (Struct& child : children) {
      pointers.push_back(&child);
    }
  }

  static void release(Struct* self) {
    const std::unique_ptr<ArrowParts> held(static_cast<ArrowParts*>(self->private_data));
    held->pointers.push_back(&held->dictionary);
    for (Struct* part : held->pointers) {
      if (part->release != nullptr) {
        part->release(part);
      }
    }
    self->release = nullptr;
  }

  Column column;
  std::vector<Struct> children;
  std::vector<Struct*> pointers;
  Struct dictionary{};
  std::string metadata;
  std::vector<const void*> buffers;
  std::vector<ArrowView> views;
  std::vector<Index> buffer_sizes;
};

const Tensor* buffer_of(const Column& column, const char* key) {
  const Value* found = column.parts().find(key);
  return found != nullptr ? found->get_if<Tensor>() : nullptr;
}

std::vector<Bytes> metadata_of(const Column& column) {
  const Value* listed = column.parts().find("metadata");
  return listed != nullptr ? listed->as<std::vector<Bytes>>() : std::vector<Bytes>();
}

void describe_type(const Column& column, ArrowSchema& out) {
  constexpr std::int64_t nullable = 2;
  const Value* flags = column.parts().find("flags");
  auto held = std::make_unique<ArrowParts<ArrowSchema>>(column);
  const auto add_number = [&](std::size_t number) {
    const auto narrow = static_cast<std::int32_t>(number);
    held->metadata.append(reinterpret_cast<const char*>(&narrow), sizeof narrow);
  };
  const std::vector<Bytes> texts = metadata_of(column);
  add_number(texts.size() / 2);
  for (const Bytes& text : texts) {
    add_number(text.size());
    held->metadata += os::as_text(text);
  }
  out = {held->column.format().c_str(),
         held->column.name().c_str(),
         texts.empty() ? nullptr : held->metadata.data(),
         flags != nullptr ? flags->as<Index>() : nullable,
         std::ssize(held->children),
         held->pointers.data(),
         column.dictionary() != nullptr ? &held->dictionary : nullptr,
         ArrowParts<ArrowSchema>::release,
         held.get()};
  ArrowParts<ArrowSchema>& owned = *held.release();
  for (std::size_t at = 0; at < owned.children.size(); ++at) {
    describe_type(column.children()[at], owned.children[at]);
  }
  if (column.dictionary() != nullptr) {
    describe_type(*column.dictionary(), owned.dictionary);
  }
}

/// A view's offset has 32 bits, so the text is given as one buffer for each gibibyte of it.
void add_views(const Column& column, ArrowParts<ArrowArray>& held) {
  constexpr int window_bits = 30;
  const Tensor& text = *buffer_of(column, "values");
  const auto* data = static_cast<const char*>(text.data());
  held.views.resize(static_cast<std::size_t>(column.size()) + 1);
  for (Index row = 0; row < column.size(); ++row) {
    const Index start = column.offset(row);
    const Index length = column.offset(row + 1) - start;
    if (length > INT32_MAX) {
      throw NotData("a string of a table is longer than Arrow's views allow");
    }
    ArrowView& view = held.views[static_cast<std::size_t>(row)];
    view.length = static_cast<std::int32_t>(length);
    std::copy_n(data + start, length <= ArrowView::max_inline ? length : 4,
                reinterpret_cast<char*>(&view) + sizeof view.length);
    if (length > ArrowView::max_inline) {
      view.buffer = static_cast<std::int32_t>(start >> window_bits);
      view.offset = static_cast<std::int32_t>(start & ((1 << window_bits) - 1));
    }
  }
  held.buffers.push_back(held.views.data());
  for (Index start = 0; start <= text.size(); start += Index{1} << window_bits) {
    held.buffers.push_back(data + start);
    held.buffer_sizes.push_back(text.size() - start);
  }
  held.buffers.push_back(held.buffer_sizes.data());
}

Index count_nulls(const Column& column) {
  Index nulls = 0;
  for (Index row = 0; column.parts().find("valid") != nullptr && row < column.size(); ++row) {
    nulls += column.is_null(row) ? 1 : 0;
  }
  return column.layout().kind == Kind::null ? column.size() : nulls;
}

void describe_data(const Column& column, ArrowArray& out) {
  const Kind kind = column.layout().kind;
  if (kind == Kind::objects) {
    throw NotData("a column of Python objects has no Arrow form");
  }
  auto held = std::make_unique<ArrowParts<ArrowArray>>(column);
  const auto add = [&](const char* key) {
    const Tensor* buffer = buffer_of(column, key);
    held->buffers.push_back(buffer != nullptr ? buffer->data() : nullptr);
  };
  if (kind != Kind::null) {
    add("valid");
  }
  if (column.format()[0] == 'v') {
    add_views(column, *held);
  } else if (kind == Kind::text || kind == Kind::list) {
    add("offsets");
  }
  if (kind == Kind::bits || kind == Kind::fixed ||
      (kind == Kind::text && column.format()[0] != 'v')) {
    add("values");
  }
  out = {column.size(),
         count_nulls(column),
         0,
         std::ssize(held->buffers),
         std::ssize(held->children),
         held->buffers.data(),
         held->pointers.data(),
         column.dictionary() != nullptr ? &held->dictionary : nullptr,
         ArrowParts<ArrowArray>::release,
         held.get()};
  ArrowParts<ArrowArray>& owned = *held.release();
  for (std::size_t at = 0; at < owned.children.size(); ++at) {
    describe_data(column.children()[at], owned.children[at]);
  }
  if (column.dictionary() != nullptr) {
    describe_data(*column.dictionary(), owned.dictionary);
  }
}

template <class Struct>
nb::capsule capsule_of(const char* name) {
  return {new Struct(), name, [](void* pointer) noexcept {
            const std::unique_ptr<Struct> held(static_cast<Struct*>(pointer));
            if (held->release != nullptr) {
              held->release(held.get());
            }
          }};
}

bool holds_utf8(const Column& column) {
  const Tensor& data = *buffer_of(column, "values");
  const std::string_view text(static_cast<const char*>(data.data()), data.byte_size());
  std::uint64_t seen = 0;
  std::size_t at = 0;
  for (std::uint64_t word = 0; at + sizeof word <= text.size(); at += sizeof word) {
    std::memcpy(&word, &text[at], sizeof word);
    seen |= word;
  }
  if ((seen & 0x8080808080808080U) == 0 &&
      std::ranges::all_of(text.substr(at), [](unsigned char byte) { return byte < 0x80; })) {
    return true;
  }
  for (Index row = 0; row < column.size(); ++row) {
    if (const auto start = static_cast<std::size_t>(column.offset(row));
        start < text.size() && (text[start] & 0xc0) == 0x80) {
      return false;
    }
  }
  return is_utf8(text);
}

void require_safe(const Column& column) {
  const auto refuse = [&](const char* problem) {
    throw NotData(fmt::format("the column '{:.100}' of a table {}", column.name(), problem));
  };
  if (column.layout().kind == Kind::text && column.dictionary() == nullptr &&
      column.describe() == "str" && !holds_utf8(column)) {
    refuse("is damaged: its text is not UTF-8");
  }
  for (const Bytes& text : metadata_of(column)) {
    if (os::as_text(text) == "arrow.py_extension_type" ||
        os::as_text(text).find("POLARS_EXTENSION_TYPE") != std::string_view::npos) {
      refuse("has an extension type that holds pickles or pointers, which Callsign never opens");
    }
  }
  std::ranges::for_each(column.children(), require_safe);
  if (column.dictionary() != nullptr) {
    require_safe(*column.dictionary());
  }
}

}  // namespace

nb::tuple export_column(const Column& column) {
  const nb::capsule schema = capsule_of<ArrowSchema>("arrow_schema");
  const nb::capsule array = capsule_of<ArrowArray>("arrow_array");
  describe_type(column, *static_cast<ArrowSchema*>(schema.data()));
  describe_data(column, *static_cast<ArrowArray*>(array.data()));
  return nb::make_tuple(schema, array);
}

void require_safe_for_arrow(const Table& table) {
  std::ranges::for_each(table.columns(), require_safe);
  std::ranges::for_each(table.index(), require_safe);
}

}  // namespace callsign::python
