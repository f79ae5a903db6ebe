// A column of a table, in Apache Arrow's layout. Header-only, because modules link no library.
#pragma once

#include <callsign/value.hpp>

#include <span>

namespace callsign {
namespace detail {

/// How the values of one of Arrow's types lie in memory.
struct ColumnLayout {
  enum class Kind { null, bits, fixed, text, list, fixed_list, structure, objects };

  Kind kind;
  /// The dtype of the values, or for text and a list, of the offsets.
  DType dtype = DType::u8;
  /// How many elements, or items of the child, each row has.
  Index width = 1;

  /// `format` is as Arrow's C data interface writes a type. Empty if Callsign doesn't carry it.
  static std::optional<ColumnLayout> of(std::string_view format) {
    const auto is_one_of = [&](std::initializer_list<std::string_view> formats) {
      bool found = false;
      for (const std::string_view each : formats) {
        found = found || format == each || (each.ends_with(':') && format.starts_with(each));
      }
      return found;
    };
    const auto number_after = [&](std::size_t at) {
      int number = -1;
      const auto end =
          std::from_chars(format.data() + at + 1, format.data() + format.size(), number);
      return end.ptr == format.data() + format.size() ? number : -1;
    };
    constexpr std::string_view numbers = "?csilCSILe?fg";
    if (format.size() == 1 && format != "?" && numbers.find(format) != std::string_view::npos) {
      return ColumnLayout{Kind::fixed, static_cast<DType>(numbers.find(format))};
    }
    ColumnLayout layout{Kind::fixed};
    if (is_one_of({"tdD", "tts", "ttm", "tiM"})) {
      layout.dtype = DType::i32;
    } else if (is_one_of({"tdm", "ttu", "ttn", "tDs", "tDm", "tDu", "tDn",
                          "tss:", "tsm:", "tsu:", "tsn:"})) {
      layout.dtype = DType::i64;
    } else if (is_one_of({"tiD", "tin", "_pli128", "_plu128"})) {
      layout.width = format == "tiD" ? 8 : 16;
    } else if (is_one_of({"d:"})) {
      const bool has_bits = format.find(',') != format.rfind(',');
      const int bits = has_bits ? number_after(format.rfind(',')) : 128;
      layout.width = bits == 32 || bits == 64 || bits == 128 || bits == 256 ? bits / 8 : -1;
    } else if (is_one_of({"w:", "+w:"})) {
      layout = {format[0] == '+' ? Kind::fixed_list : Kind::fixed, DType::u8,
                number_after(format.find(':'))};
    } else if (is_one_of({"u", "z", "U", "Z", "vu", "vz"})) {
      layout = {Kind::text, is_one_of({"u", "z"}) ? DType::i32 : DType::i64};
    } else if (is_one_of({"+l", "+m", "+L"})) {
      layout = {Kind::list, format == "+L" ? DType::i64 : DType::i32};
    } else if (is_one_of({"n", "b"})) {
      layout.kind = format == "n" ? Kind::null : Kind::bits;
    } else if (is_one_of({"+s", "objects"})) {
      layout.kind = format == "+s" ? Kind::structure : Kind::objects;
    } else {
      return std::nullopt;
    }
    return layout.width >= 0 ? std::optional(layout) : std::nullopt;
  }
};

}  // namespace detail

/// The values of one column, any of which may be missing. Copies share their memory. docs/values.md
/// gives its form as a value.
class Column {
 public:
  using Layout = detail::ColumnLayout;

  /// From numbers, bools or strings, or optionals of those.
  template <class T>
  Column(const std::vector<T>& items) : Column(Value(parts_of(items))) {}
  template <class T>
  Column(std::initializer_list<T> items) : Column(std::vector<T>(items)) {}
  /// Shares a tensor of real numbers, of rank 1.
  Column(const Tensor& numbers) : Column(Value(parts_of(numbers))) {}
  /// Checks every length, offset and index. Throws NotData if any is wrong.
  explicit Column(const Value& parts) {
    try {
      read(parts);
    } catch (const SignatureMismatch& error) {
      refuse(error.what());
    }
  }

  Index size() const { return size_; }
  const std::string& name() const { return name_; }
  /// The type, as Arrow's C data interface writes it: "g" is f64, and "u" is str.
  const std::string& format() const { return format_; }
  bool is_null(Index row) const {
    return layout_.kind == Layout::Kind::null || (valid_ && !bit(*valid_, row)) ||
           (layout_.kind == Layout::Kind::objects &&
            objects().at(static_cast<std::size_t>(row)).is_none());
  }

  /// The numbers of a column of exactly that type. Those of null rows mean nothing. Times count
  /// their unit since 1970, and a categorical column has its codes.
  template <class T>
  View<const T, 1> values() const {
    if (layout_.kind != Layout::Kind::fixed || values_.dtype() != dtype_of<T>) {
      throw SignatureMismatch("column " + name_ + " holds " + describe() + ", not " +
                              dtype_name(dtype_of<T>));
    }
    return values_.view<T, 1>();
  }

  /// A row of a column of strings, bytes or categories. It is empty for a null row.
  std::string_view text(Index row) const {
    if (dictionary() != nullptr) {
      return is_null(row) ? "" : dictionary()->text(integer(values_, row));
    }
    if (layout_.kind != Layout::Kind::text) {
      throw SignatureMismatch("column " + name_ + " holds " + describe() + ", not str");
    }
    const auto* data = static_cast<const char*>(values_.data());
    return is_null(row) ? "" : std::string_view(data + offset(row), data + offset(row + 1));
  }

  /// A row of any column: none if it is null, a list for a list, and a dict for a struct.
  Value at(Index row) const;

  /// The categories of a categorical column; otherwise null.
  const Column* dictionary() const { return dictionary_.get(); }
  /// The items of a list column, or the fields of a struct.
  const std::vector<Column>& children() const { return children_; }
  /// Where a row of a list column starts in its child. `size()` gives the end of the last.
  Index offset(Index row) const {
    return layout_.kind == Layout::Kind::fixed_list ? row * layout_.width : integer(offsets_, row);
  }

  /// The type, as a signature writes it where it can.
  std::string describe() const;
  const Layout& layout() const { return layout_; }
  const Dict& parts() const { return *parts_; }

 private:
  [[noreturn]] void refuse(const std::string& problem) const {
    throw NotData("the column '" + name_.substr(0, 100) + "' of a table is damaged: " + problem);
  }
  void require(bool condition, const char* problem) const {
    if (!condition) {
      refuse(problem);
    }
  }

  static bool bit(const Tensor& bits, Index row) {
    return (static_cast<const std::uint8_t*>(bits.data())[row / 8] >> (row % 8) & 1) != 0;
  }
  template <class Use>
  static auto with_integers(const Tensor& tensor, const Use& use) {
    const void* data = tensor.data();
    const auto size = static_cast<std::size_t>(tensor.size());
    switch (tensor.dtype()) {
      case DType::i8:
        return use(std::span(static_cast<const std::int8_t*>(data), size));
      case DType::i16:
        return use(std::span(static_cast<const std::int16_t*>(data), size));
      case DType::i32:
        return use(std::span(static_cast<const std::int32_t*>(data), size));
      case DType::u8:
        return use(std::span(static_cast<const std::uint8_t*>(data), size));
      case DType::u16:
        return use(std::span(static_cast<const std::uint16_t*>(data), size));
      case DType::u32:
        return use(std::span(static_cast<const std::uint32_t*>(data), size));
      default:
        return use(std::span(static_cast<const std::int64_t*>(data), size));
    }
  }
  static Index integer(const Tensor& tensor, Index at) {
    return with_integers(tensor,
                         [&](auto items) { return Index{items[static_cast<std::size_t>(at)]}; });
  }
  const List& objects() const { return detail::exactly<List>(parts_->at("objects"), "list"); }

  Tensor buffer(const char* key, DType dtype, Index length) const {
    const auto& tensor = detail::exactly<Tensor>(parts_->at(key), "tensor");
    require(
        tensor.dtype() == dtype && tensor.rank() == 1 && (length < 0 || tensor.size() == length),
        "a buffer has the wrong dtype or length");
    return Tensor::borrow(dtype, tensor.shape(), {parts_, tensor.data()});
  }
  void read(const Value& parts);
  void read_offsets(Index end);
  void read_dictionary(const Value& parts);

  static Dict parts_of(const Tensor& numbers) {
    const char format = "?csilCSILe?fg??"[static_cast<int>(numbers.dtype())];
    if (format == '?' || numbers.rank() != 1) {
      throw NotData("a column can't be made of " + numbers.describe());
    }
    return {{"format", std::string(1, format)}, {"length", numbers.size()}, {"values", numbers}};
  }
  template <class T>
  static Dict parts_of(const std::vector<T>& items);

  std::shared_ptr<const Dict> parts_;
  std::string name_;
  std::string format_;
  Layout layout_{};
  Index size_ = 0;
  std::optional<Tensor> valid_;
  Tensor values_;
  Tensor offsets_;
  std::vector<Column> children_;
  std::shared_ptr<const Column> dictionary_;
};

inline void Column::read(const Value& parts) {
  parts_ = std::make_shared<const Dict>(detail::exactly<Dict>(parts, "dict"));
  name_ = parts_->find("name") != nullptr ? parts.at("name").as<std::string>() : "";
  format_ = parts.at("format").as<std::string>();
  const std::optional<Layout> layout = Layout::of(format_);
  if (!layout || format_.find('\0') != std::string::npos) {
    refuse("it has the unknown type '" + format_.substr(0, 40) + "'");
  }
  layout_ = *layout;
  size_ = parts.at("length").as<Index>();
  Index items = 0;
  require(
      size_ >= 0 && size_ < Index{1} << 40 && !__builtin_mul_overflow(size_, layout_.width, &items),
      "its length is impossible");
  if (parts_->find("valid") != nullptr) {
    valid_ = buffer("valid", DType::u8, (size_ + 7) / 8);
  }
  if (const Value* children = parts_->find("children")) {
    for (const Value& child : detail::exactly<List>(*children, "list")) {
      children_.emplace_back(child);
    }
  }
  using Kind = Layout::Kind;
  const bool is_list = layout_.kind == Kind::list || layout_.kind == Kind::fixed_list;
  require(layout_.kind == Kind::structure || children_.size() == (is_list ? 1 : 0),
          "it has the wrong number of children");
  require(format_ != "+m" || (children_[0].format_ == "+s" && children_[0].children_.size() == 2),
          "a map needs keys and values");
  if (layout_.kind == Kind::bits || layout_.kind == Kind::fixed) {
    values_ = buffer("values", layout_.dtype, layout_.kind == Kind::bits ? (size_ + 7) / 8 : items);
  } else if (layout_.kind == Kind::text) {
    values_ = buffer("values", DType::u8, -1);
    read_offsets(values_.size());
  } else if (layout_.kind == Kind::list) {
    read_offsets(children_[0].size_);
  } else if (layout_.kind == Kind::objects) {
    require(static_cast<Index>(objects().size()) == size_, "it has the wrong number of objects");
  }
  for (const Column& child : children_) {
    require(layout_.kind == Kind::list || child.size_ == items, "a child has the wrong length");
  }
  if (const Value* categories = parts_->find("dictionary")) {
    read_dictionary(*categories);
  }
}

inline void Column::read_offsets(Index end) {
  offsets_ = buffer("offsets", layout_.dtype, size_ + 1);
  const bool are_right = with_integers(offsets_, [&](auto offsets) {
    // The top bit shows a negative offset or step. Unlike comparisons, this vectorises anywhere.
    std::uint64_t seen = 0;
    for (std::size_t at = 1; at < offsets.size(); ++at) {
      const auto offset = static_cast<std::uint64_t>(Index{offsets[at]});
      seen |= offset | (offset - static_cast<std::uint64_t>(Index{offsets[at - 1]}));
    }
    return seen >> 63 == 0 && offsets.front() == 0 && Index{offsets.back()} == end;
  });
  require(are_right, "its offsets don't rise from 0 to the end of its data");
}

inline void Column::read_dictionary(const Value& parts) {
  dictionary_ = std::make_shared<const Column>(parts);
  require(
      format_.size() == 1 && std::string_view("csilCSIL").find(format_) != std::string_view::npos,
      "its codes are not integers");
  // Some readers use a null row's code too, so that must be 0 if there is no category.
  const Index count = dictionary_->size_;
  const bool are_right = with_integers(values_, [&](auto codes) {
    bool strays = false;
    for (const auto each : codes) {
      const Index code{+each};
      strays |= code < 0 || (code >= count && code != 0);
    }
    return !strays;
  });
  require(are_right, "a code is out of range");
  for (Index row = 0; count == 0 && row < size_; ++row) {
    require(is_null(row), "a code is out of range");
  }
}

inline Value Column::at(Index row) const {
  using Kind = Layout::Kind;
  if (row < 0 || row >= size_) {
    throw SignatureMismatch("column " + name_ + " has no row " + std::to_string(row));
  }
  if (is_null(row) || dictionary_) {
    return is_null(row) ? Value() : dictionary_->at(integer(values_, row));
  }
  const auto bytes_of = [](const void* start, Index count) {
    return Bytes(static_cast<const std::byte*>(start),
                 static_cast<const std::byte*>(start) + count);
  };
  if (layout_.kind == Kind::text) {
    const std::string_view item = text(row);
    return describe() == "str" ? Value(item)
                               : bytes_of(item.data(), static_cast<Index>(item.size()));
  }
  if (layout_.kind == Kind::list || layout_.kind == Kind::fixed_list) {
    List items;
    for (Index item = offset(row); item < offset(row + 1); ++item) {
      items.push_back(children_[0].at(item));
    }
    return items;
  }
  if (layout_.kind == Kind::structure) {
    Dict fields;
    for (const Column& child : children_) {
      fields.set(child.name_, child.at(row));
    }
    return fields;
  }
  if (layout_.kind != Kind::fixed) {
    return layout_.kind == Kind::bits ? bit(values_, row)
                                      : objects()[static_cast<std::size_t>(row)];
  }
  switch (layout_.dtype) {
    case DType::f16:
      return values<Float16>()(row);
    case DType::f32:
      return values<float>()(row);
    case DType::f64:
      return values<double>()(row);
    case DType::u64:
      return values<std::uint64_t>()(row);
    default:
      return layout_.dtype != DType::u8 || format_ == "C"
                 ? Value(integer(values_, row))
                 : bytes_of(static_cast<const std::byte*>(values_.data()) + row * layout_.width,
                            layout_.width);
  }
}

inline std::string Column::describe() const {
  if (dictionary_) {
    return dictionary_->describe();
  }
  if (layout_.kind == Layout::Kind::list || layout_.kind == Layout::Kind::fixed_list) {
    return "list[" + children_[0].describe() + "]";
  }
  constexpr std::pair<std::string_view, const char*> names[] = {
      {"n", "none"},       {"b", "bool"},      {"u", "str"},   {"U", "str"},
      {"vu", "str"},       {"z", "bytes"},     {"Z", "bytes"}, {"vz", "bytes"},
      {"w:", "bytes"},     {"ts", "datetime"}, {"td", "date"}, {"tt", "time"},
      {"tD", "timedelta"}, {"d:", "decimal"},  {"+s", "dict"}, {"objects", "objects"}};
  for (const auto& [prefix, name] : names) {
    if (format_.starts_with(prefix)) {
      return name;
    }
  }
  return format_.size() == 1 ? dtype_name(layout_.dtype) : format_;
}

template <class T>
Dict Column::parts_of(const std::vector<T>& items) {
  const auto bits_of = [&](const auto& is_set) {
    std::vector<std::uint8_t> bits((items.size() + 7) / 8);
    for (std::size_t at = 0; at < items.size(); ++at) {
      bits[at / 8] |= static_cast<std::uint8_t>(is_set(items[at]) ? 1U << (at % 8) : 0U);
    }
    return Tensor::of(bits);
  };
  if constexpr (requires(T item) { item.has_value(); }) {
    std::vector<typename T::value_type> filled(items.size());
    for (std::size_t at = 0; at < items.size(); ++at) {
      filled[at] = items[at].value_or(typename T::value_type());
    }
    Dict parts = parts_of(filled);
    parts.set("valid", bits_of([](const T& item) { return item.has_value(); }));
    return parts;
  } else if constexpr (std::is_same_v<T, bool>) {
    return {{"format", "b"},
            {"length", items.size()},
            {"values", bits_of([](bool item) { return item; })}};
  } else if constexpr (std::is_convertible_v<T, std::string_view>) {
    std::string text;
    std::vector<Index> offsets{0};
    for (const std::string_view item : items) {
      offsets.push_back(static_cast<Index>(text.append(item).size()));
    }
    return {{"format", "U"},
            {"length", items.size()},
            {"offsets", Tensor::of(offsets)},
            {"values", Tensor::copy_of(DType::u8, {offsets.back()}, text.data())}};
  } else {
    return parts_of(Tensor::of(items));
  }
}

}  // namespace callsign
