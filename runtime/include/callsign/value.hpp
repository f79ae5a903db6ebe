// The data that calls carry. Header-only, because modules link no library.
#pragma once

#include <callsign/error.hpp>
#include <callsign/tensor.hpp>

#include <charconv>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace callsign {

class Value;

using Bytes = std::vector<std::byte>;
using List = std::vector<Value>;
using Key = std::variant<std::int64_t, std::string>;

struct Tuple {
  List items;
};

/// An integer past 64 bits, as in a random generator's state. It can be stored and sent, but has no
/// arithmetic. A Value holds a BigInt only if the number doesn't fit std::int64_t.
class BigInt {
 public:
  /// Throws NotData unless `decimal` is digits, perhaps after a minus, with no leading zero.
  explicit BigInt(std::string decimal) : decimal_(std::move(decimal)) {
    const std::string_view digits =
        std::string_view(decimal_).substr(decimal_.starts_with('-') ? 1 : 0);
    if (digits.empty() || digits.find_first_not_of("0123456789") != std::string_view::npos ||
        (digits[0] == '0' && decimal_ != "0")) {
      throw NotData("'" + decimal_.substr(0, 40) + "' is not an integer in decimal");
    }
  }

  const std::string& decimal() const { return decimal_; }

  friend bool operator==(const BigInt& a, const BigInt& b) { return a.decimal_ == b.decimal_; }

 private:
  std::string decimal_;
};

namespace detail {

class Referent;
struct RefAccess;

/// Returns nullopt if `big` doesn't fit a T.
template <Integer T>
std::optional<T> narrowed(const BigInt& big) {
  const std::string& digits = big.decimal();
  T number = 0;
  const bool fits =
      std::from_chars(digits.data(), digits.data() + digits.size(), number).ec == std::errc();
  return fits ? std::optional<T>(number) : std::nullopt;
}

}  // namespace detail

/// A handle to a value that the cluster holds, for use as an argument. Cluster::put makes one. The
/// value is freed when the last copy of the handle is destroyed.
class Ref {
 public:
  explicit Ref(std::shared_ptr<detail::Referent> referent) : referent_(std::move(referent)) {}

  friend bool operator==(const Ref& a, const Ref& b) { return a.referent_ == b.referent_; }

 private:
  friend struct detail::RefAccess;

  std::shared_ptr<detail::Referent> referent_;
};

struct detail::RefAccess {
  static const std::shared_ptr<Referent>& referent(const Ref& ref) { return ref.referent_; }
};

namespace detail {

/// A task gets the handle itself, and not a value, for a Ref under one of these tags. A reference's
/// content is its Ref. An actor's is a tuple of its class's name and its constructor's Ref.
inline constexpr const char* ref_tag = "ref";
inline constexpr const char* actor_tag = "actor";

}  // namespace detail

/// A mapping that remembers the order of insertion.
class Dict {
 public:
  using Entry = std::pair<Key, Value>;

  Dict() = default;
  Dict(std::initializer_list<Entry> entries);

  /// Inserts the entry, or replaces the value of an existing key. Returns whether the key is new.
  bool set(Key key, Value value);
  const Value* find(const Key& key) const;
  Value* find(const Key& key);
  /// Throws SignatureMismatch for a missing key.
  const Value& at(const Key& key) const;

  std::size_t size() const;
  bool empty() const;
  const Entry* begin() const;
  const Entry* end() const;

 private:
  static constexpr std::size_t max_unindexed = 16;

  std::vector<Entry> entries_;
  std::map<Key, std::size_t> positions_;
};

/// A value that stands for something more, such as a table or a date. docs/values.md lists the
/// tags. The receiver's own code decides what a tag means; it never names anything to load or run.
class Tagged {
 public:
  Tagged(std::string tag, Value content);

  const std::string& tag() const { return tag_; }
  const Value& content() const { return content_.front(); }
  Value& content() { return content_.front(); }

 private:
  std::string tag_;
  /// One item. It is a list because Value is incomplete here.
  List content_;
};

/// None, a bool, an int, a float, a str, bytes, a tensor, a list, tuple or dict of values, or a
/// tagged value. In a call's arguments it may also be a Ref, which stands for another value.
class Value {
 public:
  /// The numbering is part of the module ABI.
  enum class Kind : std::uint8_t {
    none,
    boolean,
    integer,
    real,
    str,
    bytes,
    tensor,
    list,
    tuple,
    dict,
    big_integer,
    tagged,
    reference
  };

  Value() = default;

  template <detail::Scalar T>
  Value(T number) {
    if constexpr (std::is_same_v<T, bool>) {
      held_ = number;
    } else if constexpr (detail::Integer<T>) {
      if (std::in_range<std::int64_t>(number)) {
        held_ = static_cast<std::int64_t>(number);
      } else {
        held_ = BigInt(std::to_string(number));
      }
    } else {
      held_ = static_cast<double>(number);
    }
  }

  Value(BigInt number) {
    if (const std::optional<std::int64_t> small = detail::narrowed<std::int64_t>(number)) {
      held_ = *small;
    } else {
      held_ = std::move(number);
    }
  }

  Value(const char* text) : held_(std::string(text)) {}
  Value(std::string_view text) : held_(std::string(text)) {}
  Value(std::string text) : held_(std::move(text)) {}
  Value(Bytes bytes) : held_(std::move(bytes)) {}
  Value(Tensor tensor) : held_(std::move(tensor)) {}
  Value(List list) : held_(std::move(list)) {}
  Value(Tuple tuple) : held_(std::move(tuple)) {}
  Value(Dict dict) : held_(std::move(dict)) {}
  Value(Tagged tagged) : held_(std::move(tagged)) {}
  Value(Ref ref) : held_(std::move(ref)) {}

  Kind kind() const { return static_cast<Kind>(held_.index()); }
  bool is_none() const { return kind() == Kind::none; }

  /// Points to the contents if their type is exactly T: bool, int64_t, double, std::string, Bytes,
  /// Tensor, List, Tuple, Dict, BigInt, Tagged or Ref. Otherwise null.
  template <class T>
  const T* get_if() const {
    return std::get_if<T>(&held_);
  }

  template <class T>
  T* get_if() {
    return std::get_if<T>(&held_);
  }

  /// The items of a list or a tuple; otherwise null.
  const List* items() const {
    const auto* tuple = get_if<Tuple>();
    return tuple != nullptr ? &tuple->items : get_if<List>();
  }

  List* items() { return const_cast<List*>(std::as_const(*this).items()); }

  /// The content of a value with this tag; otherwise null.
  const Value* content_of(std::string_view tag) const {
    const auto* tagged = get_if<Tagged>();
    return tagged != nullptr && tagged->tag() == tag ? &tagged->content() : nullptr;
  }

  Value* content_of(std::string_view tag) {
    return const_cast<Value*>(std::as_const(*this).content_of(tag));
  }

  /// Converts to a type that convert.hpp lists. Throws SignatureMismatch if the value doesn't fit.
  template <class T>
  T as() const;

  /// The entry of a dict. Throws SignatureMismatch if there is none.
  const Value& at(const Key& key) const {
    const auto* dict = get_if<Dict>();
    if (dict == nullptr) {
      throw SignatureMismatch("expected dict, got " + describe());
    }
    return dict->at(key);
  }

  /// The type, as a signature writes it.
  std::string describe() const {
    constexpr const char* names[] = {"none",
                                     "bool",
                                     "int",
                                     "float",
                                     "str",
                                     "bytes",
                                     "",
                                     "list",
                                     "tuple",
                                     "dict",
                                     "an int past 64 bits",
                                     "",
                                     "a reference"};
    if (const auto* tagged = get_if<Tagged>()) {
      return tagged->tag().substr(0, 100);
    }
    const auto* tensor = get_if<Tensor>();
    return tensor != nullptr ? tensor->describe() : names[held_.index()];
  }

  friend bool operator==(const Value& a, const Value& b);

 private:
  std::variant<std::monostate, bool, std::int64_t, double, std::string, Bytes, Tensor, List, Tuple,
               Dict, BigInt, Tagged, Ref>
      held_;
};

namespace detail {

/// A key as it is written in a subscript.
inline std::string quote_key(const Key& key) {
  const auto* text = std::get_if<std::string>(&key);
  return text != nullptr ? '"' + *text + '"' : std::to_string(std::get<std::int64_t>(key));
}

inline Value key_value(const Key& key) {
  const auto* text = std::get_if<std::string>(&key);
  return text != nullptr ? Value(*text) : Value(std::get<std::int64_t>(key));
}

inline Key value_key(const Value& value) {
  if (const auto* text = value.get_if<std::string>()) {
    return *text;
  }
  if (const auto* number = value.get_if<std::int64_t>()) {
    return *number;
  }
  throw NotData("a dict's key must be an int or a str, not " + value.describe());
}

}  // namespace detail

inline Tagged::Tagged(std::string tag, Value content) : tag_(std::move(tag)) {
  content_.push_back(std::move(content));
}

inline std::size_t Dict::size() const { return entries_.size(); }
inline bool Dict::empty() const { return entries_.empty(); }
inline const Dict::Entry* Dict::begin() const { return entries_.data(); }
inline const Dict::Entry* Dict::end() const { return entries_.data() + entries_.size(); }

inline Dict::Dict(std::initializer_list<Entry> entries) {
  for (const Entry& entry : entries) {
    set(entry.first, entry.second);
  }
}

inline const Value* Dict::find(const Key& key) const {
  if (!positions_.empty()) {
    const auto found = positions_.find(key);
    return found == positions_.end() ? nullptr : &entries_[found->second].second;
  }
  for (const Entry& entry : entries_) {
    if (entry.first == key) {
      return &entry.second;
    }
  }
  return nullptr;
}

inline Value* Dict::find(const Key& key) {
  return const_cast<Value*>(std::as_const(*this).find(key));
}

inline const Value& Dict::at(const Key& key) const {
  const Value* found = find(key);
  if (found == nullptr) {
    throw SignatureMismatch("the dict has no key " + detail::quote_key(key));
  }
  return *found;
}

inline bool Dict::set(Key key, Value value) {
  if (Value* present = find(key)) {
    *present = std::move(value);
    return false;
  }
  entries_.emplace_back(std::move(key), std::move(value));
  if (entries_.size() > max_unindexed) {
    for (std::size_t position = positions_.size(); position < entries_.size(); ++position) {
      positions_.emplace(entries_[position].first, position);
    }
  }
  return true;
}

inline bool operator==(const Tuple& a, const Tuple& b) { return a.items == b.items; }

inline bool operator==(const Tagged& a, const Tagged& b) {
  return a.tag() == b.tag() && a.content() == b.content();
}

/// Ignores the order of the entries.
inline bool operator==(const Dict& a, const Dict& b) {
  for (const Dict::Entry& entry : a) {
    const Value* other = b.find(entry.first);
    if (other == nullptr || !(*other == entry.second)) {
      return false;
    }
  }
  return a.size() == b.size();
}

inline bool operator==(const Value& a, const Value& b) { return a.held_ == b.held_; }

}  // namespace callsign

#include <callsign/convert.hpp>
