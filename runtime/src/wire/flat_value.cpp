#include "wire/flat_value.hpp"

#include "bounds.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace callsign::wire {
namespace {

static_assert(std::endian::native == std::endian::little);

using Word = std::uint64_t;
/// The words of a schema::Value: the union's tag and the bool, then the number, then a pointer.
using FlatItem = std::array<Word, 3>;

enum Member : Word { none = 0, boolean = 1, integer = 2, real = 3, list = 7 };
constexpr Word true_bit = Word{1} << 16U;
/// The size fields of a struct pointer: two data words and one pointer.
constexpr Word item_layout = Word{2} << 32U | Word{1} << 48U;

/// The segment table of a one-segment message, and the root pointer.
using Head = std::array<Word, 2>;
/// The root Value, followed by the list's tag word.
using ListHead = std::array<Word, 4>;

constexpr Head head_of(std::size_t bytes) {
  return {(bytes / sizeof(Word) - 1) << 32U, item_layout};
}

constexpr ListHead list_head_of(std::size_t count) {
  constexpr Word list_of_structs = 1U | Word{7} << 32U;
  return {list, 0, list_of_structs | 3 * count << 35U, count << 2U | item_layout};
}

bool is_flat(const Value& value) { return value.kind() <= Value::Kind::real; }

FlatItem item_of(const Value& value) {
  if (const auto* number = value.get_if<std::int64_t>()) {
    return {integer, static_cast<Word>(*number), 0};
  }
  if (const auto* number = value.get_if<double>()) {
    return {real, std::bit_cast<Word>(*number), 0};
  }
  const auto* flag = value.get_if<bool>();
  return {flag == nullptr ? none : boolean | (*flag ? true_bit : 0), 0, 0};
}

bool is_valid(const FlatItem& item) {
  const auto [member, number, pointer] = item;
  return pointer == 0 && (member == integer || member == real ||
                          (number == 0 && (member == none || (member & ~true_bit) == boolean)));
}

/// Has `make` construct the item's Value where it is to stay, since moving one costs more.
template <class Make>
auto make_item(const FlatItem& item, const Make& make) {
  const auto [member, number, pointer] = item;
  if (member == integer) {
    return make(static_cast<std::int64_t>(number));
  }
  if (member == real) {
    return make(std::bit_cast<double>(number));
  }
  return member == none ? make() : make(member != boolean);
}

template <class Words>
void put(std::byte*& at, const Words& words) {
  // Word by word: a wider copy would have to wait for the stores that have just made them.
  for (const Word word : words) {
    std::memcpy(std::exchange(at, at + sizeof word), &word, sizeof word);
  }
}

template <class Words>
Words take(const std::byte*& at) {
  Words words;
  std::memcpy(&words, std::exchange(at, at + sizeof words), sizeof words);
  return words;
}

}  // namespace

os::Buffer encode_flat(const Value& value) {
  const auto* items = value.get_if<List>();
  if (items == nullptr
          ? !is_flat(value)
          : items->size() > bounds::max_items || !std::ranges::all_of(*items, is_flat)) {
    return {};
  }
  const std::size_t size =
      sizeof(Head) +
      (items == nullptr ? sizeof(FlatItem) : sizeof(ListHead) + items->size() * sizeof(FlatItem));
  std::shared_ptr<std::byte> memory = os::allocate(size);
  std::byte* at = memory.get();
  put(at, head_of(size));
  if (items == nullptr) {
    put(at, item_of(value));
  } else {
    put(at, list_head_of(items->size()));
    for (const Value& item : *items) {
      put(at, item_of(item));
    }
  }
  return {std::move(memory), size};
}

std::optional<Value> decode_flat(std::span<const std::byte> bytes) {
  const std::byte* at = bytes.data();
  if (bytes.size() < sizeof(Head) + sizeof(FlatItem) || take<Head>(at) != head_of(bytes.size())) {
    return std::nullopt;
  }
  if (bytes.size() == sizeof(Head) + sizeof(FlatItem)) {
    const auto item = take<FlatItem>(at);
    const auto make = [](auto... scalar) { return std::optional<Value>(std::in_place, scalar...); };
    return is_valid(item) ? make_item(item, make) : std::nullopt;
  }
  const std::size_t item_bytes = bytes.size() - sizeof(Head) - sizeof(ListHead);
  const std::size_t count = item_bytes / sizeof(FlatItem);
  if (count > bounds::max_items || item_bytes % sizeof(FlatItem) != 0 ||
      take<ListHead>(at) != list_head_of(count)) {
    return std::nullopt;
  }
  List items;
  items.reserve(count);
  while (items.size() < count) {
    const auto item = take<FlatItem>(at);
    if (!is_valid(item)) {
      return std::nullopt;
    }
    make_item(item, [&](auto... scalar) { items.emplace_back(scalar...); });
  }
  return items;
}

}  // namespace callsign::wire
