#include "files/safetensors.hpp"

#include "bounds.hpp"
#include "tensor_over.hpp"
#include "text/json.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <numeric>

namespace callsign::files {
namespace {

constexpr std::array<const char*, detail::dtype_count> dtype_names{
    "BOOL", "I8",  "I16",  "I32", "I64", "U8",  "U16",  "U32",
    "U64",  "F16", "BF16", "F32", "F64", "C64", nullptr};

using Length = std::uint64_t;

Length header_length(std::string_view bytes) {
  Length length = 0;
  bytes.copy(reinterpret_cast<char*>(&length), sizeof length);
  return length;
}

std::optional<DType> find_dtype(const std::string& name) {
  const auto* found = std::ranges::find_if(
      dtype_names, [&](const char* known) { return known != nullptr && name == known; });
  return found != dtype_names.end() ? std::optional(static_cast<DType>(found - dtype_names.begin()))
                                    : std::nullopt;
}

StoredTensor parse_entry(const std::string& name, const Value& entry, const os::Buffer& data) {
  const auto [begin, end] = entry.at("data_offsets").as<std::pair<std::uint64_t, std::uint64_t>>();
  if (begin > end || end > data.size) {
    throw BadFile(
        fmt::format("it is said to lie at bytes {} to {} of {}; the file is truncated or damaged",
                    begin, end, data.size));
  }
  StoredTensor tensor{name, entry.at("dtype").as<std::string>(), entry.at("shape").as<Shape>(),
                      data.slice(begin, end - begin)};
  if (const std::optional<DType> dtype = find_dtype(tensor.dtype)) {
    // Handle the last extent separately: a c128 tensor of the maximum rank is stored with one
    // extra.
    const auto last = tensor.shape.end() - (tensor.shape.size() > Tensor::max_rank ? 1 : 0);
    const auto outer = static_cast<Index>(
        detail::TensorOver::bytes_for(*dtype, Shape(tensor.shape.begin(), last)));
    const std::size_t needed =
        detail::TensorOver::bytes_for(DType::u8, {outer, last != tensor.shape.end() ? *last : 1});
    if (needed != tensor.bytes.size) {
      throw BadFile(
          fmt::format("its shape needs {} bytes, but it has {}", needed, tensor.bytes.size));
    }
  }
  return tensor;
}

void require_tiling(const std::vector<StoredTensor>& tensors, const os::Buffer& data) {
  std::vector<std::pair<const std::byte*, std::size_t>> ranges;
  ranges.reserve(tensors.size() + 1);
  for (const StoredTensor& tensor : tensors) {
    ranges.emplace_back(tensor.bytes.data.get(), tensor.bytes.size);
  }
  ranges.emplace_back(data.data.get() + data.size, 0);
  std::ranges::sort(ranges);
  const std::byte* next = data.data.get();
  for (const auto& [start, size] : ranges) {
    if (start != next) {
      throw BadFile(fmt::format("its tensors {} at byte {} of the data",
                                start < next ? "overlap" : "leave a gap",
                                std::min(start, next) - data.data.get()));
    }
    next += size;
  }
}

Dict parse_header(std::string_view text) {
  std::string problem = "it is not an object";
  try {
    std::optional<Value> header = parse_json(text, &problem);
    if (Dict* entries = header ? header->get_if<Dict>() : nullptr) {
      return std::move(*entries);
    }
  } catch (const Error& error) {
    problem = error.what();
  }
  throw BadFile("its header is damaged: " + abridge(problem, 300));
}

}  // namespace

const char* stored_dtype(DType dtype) { return dtype_names.at(static_cast<std::size_t>(dtype)); }

DType dtype_of_stored(const StoredTensor& tensor) {
  const std::optional<DType> dtype = find_dtype(tensor.dtype);
  if (!dtype) {
    throw BadFile(fmt::format("tensor {} has the dtype {}, which Callsign doesn't have",
                              tensor.name, abridge(tensor.dtype, 40)));
  }
  return *dtype;
}

bool starts_as_safetensors(std::string_view bytes) {
  // The length's bytes may match another format's magic number, but only here does '{' follow.
  return bytes.size() > sizeof(Length) && bytes[sizeof(Length)] == '{' &&
         header_length(bytes) <= UINT32_MAX;
}

Safetensors parse_safetensors(const os::Buffer& file) {
  const std::string_view bytes = os::as_text(file.bytes());
  const Length length = header_length(bytes);
  if (bytes.size() < sizeof length || length > bytes.size() - sizeof length) {
    throw BadFile(
        fmt::format("it has {} bytes, and ends inside its header of {}; it is truncated or damaged",
                    bytes.size(), length));
  }
  if (length > bounds::max_safetensors_header_bytes) {
    throw BadFile(fmt::format("its header of {} bytes is over the limit of {}", length,
                              bounds::max_safetensors_header_bytes));
  }
  const os::Buffer data = file.slice(sizeof length + length, file.size - sizeof length - length);
  Safetensors contents;
  for (const auto& [key, entry] : parse_header(bytes.substr(sizeof length, length))) {
    const auto& name = std::get<std::string>(key);
    try {
      if (name != metadata_key) {
        contents.tensors.push_back(parse_entry(name, entry, data));
      } else if (!entry.is_none()) {
        contents.metadata = entry.as<std::map<std::string, std::string>>();
      }
    } catch (const Error& error) {
      throw BadFile(fmt::format("entry {}: {}", abridge(name, 200), error.what()));
    }
  }
  require_tiling(contents.tensors, data);
  return contents;
}

void write_safetensors(os::DraftFile& file, Safetensors contents) {
  // The format allows no padding, so first write the tensors whose sizes best preserve alignment.
  const auto rank = [](const StoredTensor& tensor) {
    const std::size_t kept_alignment = std::gcd(tensor.bytes.size, Tensor::alignment);
    return std::pair(kept_alignment, kept_alignment == Tensor::alignment ? 0 : tensor.bytes.size);
  };
  std::ranges::stable_sort(contents.tensors,
                           [&](const auto& a, const auto& b) { return rank(a) > rank(b); });

  Dict header{{std::string(metadata_key), to_value(contents.metadata)}};
  std::uint64_t offset = 0;
  for (const StoredTensor& tensor : contents.tensors) {
    const std::uint64_t begin = std::exchange(offset, offset + tensor.bytes.size);
    header.set(tensor.name, Dict{{"dtype", tensor.dtype},
                                 {"shape", to_value(tensor.shape)},
                                 {"data_offsets", List{begin, offset}}});
  }
  std::string text = to_json(std::move(header));
  text.append(-(sizeof(Length) + text.size()) % Tensor::alignment, ' ');
  const Length length = text.size();
  if (length > bounds::max_safetensors_header_bytes) {
    throw BadFile(
        fmt::format("its names and plain values need {} bytes, and the format allows {}; put long "
                    "lists of numbers in tensors",
                    length, bounds::max_safetensors_header_bytes));
  }
  file.write({reinterpret_cast<const char*>(&length), sizeof length});
  file.write(text);
  for (const StoredTensor& tensor : contents.tensors) {
    file.write(os::as_text(tensor.bytes.bytes()));
  }
}

}  // namespace callsign::files
