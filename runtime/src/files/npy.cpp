#include "files/npy.hpp"

#include "bounds.hpp"
#include "tensor_over.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

namespace callsign::files {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::size_t max_header_bytes = mebibyte;

/// NumPy's code for each dtype, without its byte order. It has none for bf16.
constexpr std::array<std::string_view, detail::dtype_count> codes{
    "b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "", "f4", "f8", "c8", "c16"};

struct Header {
  DType dtype = DType::f32;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

[[noreturn]] void refuse_dtype(std::string_view code) {
  if (code.starts_with('O')) {
    throw BadFile(
        "it holds Python objects, which NumPy stores as a pickle, and Callsign never unpickles; "
        "load it in Python if you trust it, and save arrays of numbers");
  }
  constexpr std::array<std::pair<char, const char*>, 7> kinds{{{'U', "str"},
                                                               {'S', "bytes"},
                                                               {'M', "datetime64"},
                                                               {'m', "timedelta64"},
                                                               {'V', "void"},
                                                               {'f', "longdouble"},
                                                               {'c', "clongdouble"}}};
  const auto* kind =
      std::ranges::find_if(kinds, [&](const auto& known) { return code.starts_with(known.first); });
  throw BadFile(fmt::format("its dtype is {} ('{}'), which Callsign doesn't have",
                            kind != kinds.end() ? kind->second : "unknown",
                            abridge(std::string(code), 40)));
}

/// Reads the Python dict literal that describes the array.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    unsigned seen = 0;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        read_descr();
        seen |= 1U;
      } else if (key == "fortran_order") {
        header_.fortran_order = !accept("False") && expect("True");
        seen |= 2U;
      } else if (key == "shape") {
        read_shape();
        seen |= 4U;
      } else {
        throw BadFile(
            fmt::format("its header has the unknown key '{}'", abridge(std::string(key), 40)));
      }
      accept(",");
    }
    if (seen != 7U) {
      throw BadFile("its header lacks one of descr, fortran_order and shape");
    }
    return header_;
  }

 private:
  bool accept(std::string_view token) {
    rest_ = trim(rest_);
    const bool present = rest_.starts_with(token);
    rest_.remove_prefix(present ? token.size() : 0);
    return present;
  }

  bool expect(std::string_view token) {
    if (!accept(token)) {
      throw BadFile(fmt::format("its header is damaged: expected {}", token));
    }
    return true;
  }

  std::string_view quoted() {
    const bool doubled = accept("\"") || !expect("'");
    const std::string_view text = rest_.substr(0, rest_.find(doubled ? '"' : '\''));
    rest_.remove_prefix(text.size());
    expect(doubled ? "\"" : "'");
    return text;
  }

  void read_descr() {
    if (accept("[")) {
      throw BadFile(
          "its dtype is structured, which Callsign doesn't have; save each field as an array");
    }
    std::string_view code = quoted();
    header_.big_endian = code.starts_with('>');
    code.remove_prefix(code.find_first_of("<>|=") == 0 ? 1 : 0);
    const auto* found = std::ranges::find(codes, code == "?" ? "b1" : code);
    if (found == codes.end() || code.empty()) {
      refuse_dtype(code);
    }
    header_.dtype = static_cast<DType>(found - codes.begin());
  }

  void read_shape() {
    header_.shape.clear();
    expect("(");
    while (!accept(")")) {
      Index extent = 0;
      const auto parsed = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (parsed.ec != std::errc()) {
        throw BadFile("its header is damaged: the shape must be a tuple of 64-bit integers");
      }
      rest_.remove_prefix(static_cast<std::size_t>(parsed.ptr - rest_.data()));
      header_.shape.push_back(extent);
      accept("L");  // Python 2's suffix for long integers.
      accept(",");
    }
  }

  std::string_view rest_;
  Header header_;
};

void swap_byte_order(Tensor& tensor) {
  const bool complex = tensor.dtype() == DType::c64 || tensor.dtype() == DType::c128;
  const std::size_t width = dtype_size(tensor.dtype()) / (complex ? 2 : 1);
  auto* bytes = static_cast<std::byte*>(detail::TensorOver::elements_to_fill(tensor));
  for (std::size_t offset = 0; offset < tensor.byte_size(); offset += width) {
    std::reverse(bytes + offset, bytes + offset + width);
  }
}

/// `stored` has the right shape, but its elements are in column-major order.
Tensor to_row_major(const Tensor& stored) {
  const Shape& shape = stored.shape();
  const std::size_t width = dtype_size(stored.dtype());
  std::vector<std::size_t> strides{width};
  for (const Index extent : shape) {
    strides.push_back(strides.back() * static_cast<std::size_t>(extent));
  }
  Tensor result = Tensor::uninitialized(stored.dtype(), shape);
  auto* out = static_cast<std::byte*>(detail::TensorOver::elements_to_fill(result));
  Shape position(shape.size());
  std::size_t offset = 0;
  for (Index element = 0; element < stored.size(); ++element) {
    out = std::copy_n(static_cast<const std::byte*>(stored.data()) + offset, width, out);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      offset += strides[axis];
      if (++position[axis] < shape[axis]) {
        break;
      }
      position[axis] = 0;
      offset -= strides[axis + 1];
    }
  }
  return result;
}

Header read_header(const Source& source, std::uint64_t& remaining) {
  const auto take = [&](std::size_t count) {
    if (count > remaining) {
      throw BadFile("it ends inside its header");
    }
    std::string bytes(count, '\0');
    source.read(std::as_writable_bytes(std::span(bytes)));
    remaining -= count;
    return bytes;
  };
  if (remaining < magic.size() || take(magic.size()) != magic) {
    throw BadFile("it does not start as a .npy file does");
  }
  const int version = static_cast<unsigned char>(take(2)[0]);
  if (version < 1 || version > 3) {
    throw BadFile(fmt::format("it has .npy format {}, and Callsign reads 1 to 3", version));
  }
  std::uint32_t length = 0;
  const std::string encoded = take(version == 1 ? 2 : 4);
  std::memcpy(&length, encoded.data(), encoded.size());
  if (length > max_header_bytes) {
    throw BadFile(
        fmt::format("its header of {} bytes is over the limit of {}", length, max_header_bytes));
  }
  return HeaderParser(take(length)).parse();
}

}  // namespace

bool starts_as_npy(std::string_view bytes) { return bytes.starts_with(magic); }

Tensor read_npy(const Source& source, Depth depth) {
  std::uint64_t remaining = source.size;
  const Header header = read_header(source, remaining);
  std::size_t needed = 0;
  try {
    needed = detail::TensorOver::bytes_for(header.dtype, header.shape);
  } catch (const LimitExceeded& error) {
    throw BadFile(error.what());
  }
  if (needed != remaining) {
    throw BadFile(fmt::format("its shape needs {} bytes, but it holds {}", needed, remaining));
  }
  if (depth == Depth::outline) {
    return outline_tensor(header.dtype, header.shape);
  }
  Tensor tensor = Tensor::uninitialized(header.dtype, header.shape);
  const std::span<std::byte> bytes(
      static_cast<std::byte*>(detail::TensorOver::elements_to_fill(tensor)), needed);
  source.read(bytes);
  if (header.big_endian) {
    swap_byte_order(tensor);
  }
  return with_valid_bools(header.fortran_order ? to_row_major(tensor) : tensor);
}

std::string npy_header(const Tensor& tensor) {
  const std::string_view code = codes.at(static_cast<std::size_t>(tensor.dtype()));
  if (code.empty()) {
    throw BadFile(
        fmt::format("NumPy has no dtype {}; save it as .safetensors", dtype_name(tensor.dtype())));
  }
  std::vector<std::string> extents;
  for (const Index extent : tensor.shape()) {
    extents.push_back(std::to_string(extent));
  }
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 dtype_size(tensor.dtype()) == 1 ? '|' : '<', code, join(extents),
                                 extents.size() == 1 ? "," : "");
  // NumPy leaves room for the first extent to grow, and then aligns the elements.
  constexpr std::size_t longest_extent = 21;
  text.append(extents.empty() ? 0 : longest_extent - extents[0].size(), ' ');
  text.append(Tensor::alignment - (magic.size() + 4 + text.size() + 1) % Tensor::alignment, ' ') +=
      '\n';
  return std::string(magic) +
         std::string{1, 0, static_cast<char>(text.size() % 256),
                     static_cast<char>(text.size() / 256)} +
         text;
}

Tensor as_array(const Value& value, const std::string& what) {
  switch (value.kind()) {
    case Value::Kind::tensor:
      return value.as<Tensor>();
    case Value::Kind::boolean:
      return Tensor::of<bool>({value.as<bool>()}, {});
    case Value::Kind::integer:
      return Tensor::of<Index>({value.as<Index>()}, {});
    case Value::Kind::real:
      return Tensor::of<double>({value.as<double>()}, {});
    default:
      throw BadFile(fmt::format(
          "{} is {}, and NumPy's formats hold only arrays and numbers; save it as .safetensors",
          what, value.describe()));
  }
}

}  // namespace callsign::files
