#include "link/stored_inputs.hpp"

#include <callsign/tensor.hpp>

#include <array>

namespace callsign::worker {
namespace {

/// The socket to an executor can hold only a limited number of descriptors.
constexpr std::size_t max_passed_segments = 4096;
/// Marks the size of an input that is in a segment, which may be longer than the input.
constexpr std::uint64_t is_mapped = std::uint64_t{1} << 63U;

/// The size, and the two halves of the name.
constexpr std::size_t words_per_input = 3;

constexpr std::size_t padding_for(std::size_t size) { return -size % Tensor::alignment; }

}  // namespace

StoredInputs StoredInputs::pack(std::span<const wire::Payload> inputs,
                                std::span<const wire::ObjectName> names) {
  static constexpr std::array<std::byte, Tensor::alignment> zeros{};
  StoredInputs packed;
  if (inputs.empty()) {
    return packed;
  }
  std::vector<std::uint64_t> header{inputs.size()};
  std::vector<os::Buffer> pieces;
  std::size_t last_size = (1 + words_per_input * inputs.size()) * sizeof(std::uint64_t);
  auto name = names.begin();
  for (const wire::Payload& input : inputs) {
    if (input.segment() >= 0 && packed.segments.size() < max_passed_segments) {
      packed.segments.push_back(input.segment());
      header.push_back(input.size() | is_mapped);
    } else {
      pieces.push_back(os::Buffer::unowned(std::span(zeros).first(padding_for(last_size))));
      pieces.push_back(input.contiguous());
      last_size = input.size();
      header.push_back(last_size);
    }
    header.insert(header.end(), {name->high, name->low});
    ++name;
  }
  packed.bundle = {os::Buffer::copy_of(std::as_bytes(std::span(header))), std::move(pieces)};
  return packed;
}

std::vector<StoredInput> StoredInputs::unpack(const wire::Payload& bundle,
                                              const std::vector<wire::Payload>& mapped) {
  const os::Buffer& whole = bundle.piece(0);
  const auto* header = reinterpret_cast<const std::uint64_t*>(whole.data.get());
  std::size_t end = (1 + words_per_input * header[0]) * sizeof(std::uint64_t);
  std::vector<StoredInput> inputs;
  auto next_mapped = mapped.begin();
  for (const std::uint64_t* words = header + 1; inputs.size() < header[0];
       words += words_per_input) {
    const std::uint64_t size = words[0];
    const wire::ObjectName name{words[1], words[2]};
    if ((size & is_mapped) != 0) {
      inputs.push_back({name, wire::Payload(next_mapped++->piece(0).slice(0, size & ~is_mapped))});
    } else {
      const std::size_t start = end + padding_for(end);
      inputs.push_back({name, wire::Payload(whole.slice(start, size))});
      end = start + size;
    }
  }
  return inputs;
}

}  // namespace callsign::worker
