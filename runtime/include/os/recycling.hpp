// A free-list allocator for the small blocks that every call allocates. Thousands are live at once,
// but glibc caches only seven of each size, and merges and splits the rest.
#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <new>
#include <unordered_map>
#include <utility>

namespace callsign::os {

/// A per-thread free list of one block size. A block may be freed on any thread.
template <std::size_t Bytes>
class SpareBlocks {
 public:
  static void* take() {
    Stack& spare = stack;
    if (spare.top == nullptr) {
      return ::operator new(Bytes);
    }
    ++spare.room;
    return std::exchange(spare.top, spare.top->next);
  }

  static void give(void* block) {
    Stack& spare = stack;
    if (!spare.is_open) {
      open();
    }
    if (spare.room == 0) {
      return ::operator delete(block);
    }
    --spare.room;
    spare.top = new (block) Block{spare.top};
  }

 private:
#ifdef __SANITIZE_ADDRESS__
  static constexpr std::size_t most_bytes = 0;  // So that a use after free still shows.
#else
  static constexpr std::size_t most_bytes = std::size_t{4} << 20U;
#endif

  struct Block {
    Block* next;
  };
  /// Has no destructor, because other objects' destructors may still free blocks at thread exit.
  struct Stack {
    Block* top;
    std::size_t room;
    bool is_open;
  };
  struct Closer {
    ~Closer() {
      while (stack.top != nullptr) {
        ::operator delete(take());
      }
      stack.room = 0;
    }
  };

  static void open() {
    static thread_local const Closer closer;
    stack = {nullptr, most_bytes / Bytes, true};
  }

  static inline thread_local Stack stack{};
};

template <class T>
struct Recycling {
  using value_type = T;

  Recycling() = default;
  template <class Other>
  Recycling(const Recycling<Other>& /*other*/) {}
  // NOLINTBEGIN(bugprone-sizeof-expression): a hash table also allocates pointers.
  T* allocate(std::size_t count) {
    return count == 1 ? static_cast<T*>(SpareBlocks<sizeof(T)>::take())
                      : std::allocator<T>().allocate(count);
  }
  void deallocate(T* block, std::size_t count) {
    count == 1 ? SpareBlocks<sizeof(T)>::give(block) : std::allocator<T>().deallocate(block, count);
  }
  // NOLINTEND(bugprone-sizeof-expression)
  friend bool operator==(const Recycling& /*a*/, const Recycling& /*b*/) { return true; }
};

template <class T>
using RecycledList = std::list<T, Recycling<T>>;

template <class Key, class T>
using RecycledMap =
    std::unordered_map<Key, T, std::hash<Key>, std::equal_to<>, Recycling<std::pair<const Key, T>>>;

}  // namespace callsign::os
