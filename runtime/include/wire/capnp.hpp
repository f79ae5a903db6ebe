// Builds and reads flat Cap'n Proto messages. Slow to compile, so only codecs include this.
#pragma once

#include "bounds.hpp"
#include "os/memory.hpp"

#include <callsign/error.hpp>

#include <capnp/message.h>
#include <capnp/serialize.h>
#include <kj/io.h>

#include <string>

namespace callsign::wire {

/// Calls `fill` on the root of a new message.
template <class Root, class Fill>
os::Buffer build_message(std::size_t expected_bytes, const Fill& fill) {
  capnp::MallocMessageBuilder builder(static_cast<unsigned>(expected_bytes / sizeof(capnp::word)));
  fill(builder.initRoot<Root>());
  const auto segments = builder.getSegmentsForOutput();
  const std::size_t size = capnp::computeSerializedSizeInWords(segments) * sizeof(capnp::word);
  std::shared_ptr<std::byte> memory = os::allocate(size);
  kj::ArrayOutputStream out(kj::arrayPtr(reinterpret_cast<kj::byte*>(memory.get()), size));
  capnp::writeMessage(out, segments);
  return {std::move(memory), size};
}

/// Returns `read(root, message_bytes)` for the message that starts `bytes`, which are 8-byte
/// aligned. Whatever Cap'n Proto refuses becomes BadMessage.
template <class Root, class Read>
auto read_message(std::span<const std::byte> bytes, const Read& read) {
  const auto* start = reinterpret_cast<const capnp::word*>(bytes.data());
  const std::size_t words = bytes.size() / sizeof(capnp::word);
  if (words < 2) {
    throw BadMessage("a message is too short");
  }
  capnp::ReaderOptions options;
  // Our readers follow each pointer once, so this limit stops a message that aliases its parts.
  options.traversalLimitInWords = 2 * words;
  options.nestingLimit = 4 * bounds::max_nesting;
  try {
    capnp::FlatArrayMessageReader reader(kj::arrayPtr(start, words), options);
    const auto used = static_cast<std::size_t>(reader.getEnd() - start) * sizeof(capnp::word);
    return read(reader.getRoot<Root>(), used);
  } catch (const kj::Exception& error) {
    throw BadMessage(std::string("a message is malformed: ") + error.getDescription().cStr());
  }
}

inline std::string text_of(capnp::Text::Reader text) { return {text.begin(), text.size()}; }

inline std::span<const std::byte> bytes_of(capnp::Data::Reader data) {
  return {reinterpret_cast<const std::byte*>(data.begin()), data.size()};
}

inline capnp::Data::Reader data_of(std::span<const std::byte> bytes) {
  // Cap'n Proto copies from the pointer even when there is nothing to copy.
  static constexpr kj::byte nothing = 0;
  return {bytes.empty() ? &nothing : reinterpret_cast<const kj::byte*>(bytes.data()), bytes.size()};
}

/// Converts a schema enum to ours, which is numbered alike and has `count` members.
template <class Ours, class Theirs>
Ours known_enum(Theirs theirs, int count, const char* what) {
  if (static_cast<int>(theirs) >= count) {
    throw BadMessage(std::string("unknown ") + what + " " +
                     std::to_string(static_cast<int>(theirs)));
  }
  return static_cast<Ours>(theirs);
}

}  // namespace callsign::wire
