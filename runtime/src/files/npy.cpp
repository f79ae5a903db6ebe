#include "files/npy.hpp"

#include "bounds.hpp"
#include "files/npy_header.hpp"
#include "tensor_over.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>

namespace callsign::files {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::size_t max_header_bytes = mebibyte;

/// NumPy's code for each dtype, without its byte order. It has none for bf16.
constexpr std::array<std::string_view, detail::dtype_count> codes{
    "b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "", "f4", "f8", "c8", "c16"};

struct Header {
  Value descr;
  bool fortran_order;
  Shape shape;
};

/// Empty if the dtype is none of ours.
std::optional<DType> our_dtype(const Value& descr) {
  std::string_view code =
      descr.kind() == Value::Kind::str ? *descr.get_if<std::string>() : std::string_view();
  code.remove_prefix(code.find_first_of("<>|=") == 0 ? 1 : 0);
  const auto* found = std::ranges::find(codes, code == "?" ? "b1" : code);
  return found != codes.end() && !code.empty()
             ? std::optional(static_cast<DType>(found - codes.begin()))
             : std::nullopt;
}

void swap_byte_order(Tensor& tensor) {
  const bool complex = tensor.dtype() == DType::c64 || tensor.dtype() == DType::c128;
  const std::size_t width = dtype_size(tensor.dtype()) / (complex ? 2 : 1);
  auto* bytes = static_cast<std::byte*>(detail::TensorOver::elements_to_fill(tensor));
  for (std::size_t offset = 0; offset < tensor.byte_size(); offset += width) {
    std::reverse(bytes + offset, bytes + offset + width);
  }
}

/// `stored` has the elements of an array of this shape, in column-major order.
Tensor to_row_major(const Tensor& stored, const Shape& shape, std::size_t width) {
  std::vector<std::size_t> strides{width};
  for (const Index extent : shape) {
    strides.push_back(strides.back() * static_cast<std::size_t>(extent));
  }
  Tensor result = Tensor::uninitialized(stored.dtype(), stored.shape());
  auto* out = static_cast<std::byte*>(detail::TensorOver::elements_to_fill(result));
  Shape position(shape.size());
  std::size_t offset = 0;
  for (std::size_t done = 0; done < stored.byte_size(); done += width) {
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
  const Value fields = parse_python_literal(take(length), version < 3);
  try {
    if (fields.as<Dict>().size() != 3) {
      throw BadFile("its header must have descr, fortran_order and shape, and no other key");
    }
    item_bytes(fields.at("descr"));
    return {fields.at("descr"), fields.at("fortran_order").as<bool>(),
            fields.at("shape").as<Shape>()};
  } catch (const SignatureMismatch& error) {
    throw BadFile(fmt::format("its header is damaged: {}", error.what()));
  }
}

/// Throws LimitExceeded.
std::size_t bytes_for(const Value& descr, const Shape& shape) {
  const auto count = static_cast<Index>(detail::TensorOver::bytes_for(DType::u8, shape));
  return detail::TensorOver::bytes_for(DType::u8, {count, static_cast<Index>(item_bytes(descr))});
}

}  // namespace

bool starts_as_npy(std::string_view bytes) { return bytes.starts_with(magic); }

Value read_npy(const Source& source, Depth depth) {
  std::uint64_t remaining = source.size;
  const Header header = read_header(source, remaining);
  std::size_t needed = 0;
  try {
    needed = bytes_for(header.descr, header.shape);
  } catch (const LimitExceeded& error) {
    throw BadFile(error.what());
  }
  if (needed != remaining) {
    throw BadFile(fmt::format("its shape needs {} bytes, but it holds {}", needed, remaining));
  }
  const std::optional<DType> ours = our_dtype(header.descr);
  const DType dtype = ours.value_or(DType::u8);
  const Shape shape = ours ? header.shape : Shape{static_cast<Index>(needed)};
  Tensor tensor = outline_tensor(dtype, shape);
  if (depth != Depth::outline) {
    tensor = Tensor::uninitialized(dtype, shape);
    source.read({static_cast<std::byte*>(detail::TensorOver::elements_to_fill(tensor)), needed});
    if (ours && header.descr.as<std::string>().starts_with('>')) {
      swap_byte_order(tensor);
    }
    tensor = with_valid_bools(header.fortran_order
                                  ? to_row_major(tensor, header.shape, item_bytes(header.descr))
                                  : tensor);
  }
  return ours ? tensor : NpyArray{header.descr, header.shape, tensor}.tagged();
}

NpyArray NpyArray::of(const Value& value, const std::string& what) {
  const Value* array = value.content_of("array");
  if (array != nullptr && !(array->at("descr").kind() == Value::Kind::str &&
                            array->at("descr").as<std::string>().starts_with("float8"))) {
    NpyArray given{array->at("descr"), array->at("shape").as<Shape>(),
                   array->at("data").as<Tensor>()};
    if (bytes_for(given.descr, given.shape) != given.data.byte_size()) {
      throw BadFile(what + " is an array whose shape doesn't match its bytes");
    }
    return given;
  }
  std::optional<Tensor> tensor;
  if (value.kind() == Value::Kind::tensor) {
    tensor = value.as<Tensor>();
  } else if (value.kind() == Value::Kind::boolean) {
    tensor = Tensor::of<bool>({value.as<bool>()}, {});
  } else if (value.kind() == Value::Kind::integer || value.kind() == Value::Kind::real) {
    tensor = value.kind() == Value::Kind::real ? Tensor::of<double>({value.as<double>()}, {})
                                               : Tensor::of<Index>({value.as<Index>()}, {});
  } else if (array == nullptr) {
    throw BadFile(fmt::format(
        "{} is {}, and NumPy's formats hold only arrays and numbers; save it as .safetensors", what,
        value.describe()));
  }
  if (!tensor || tensor->dtype() == DType::bf16) {
    throw BadFile(
        fmt::format("NumPy has no dtype {}; save it as .safetensors", tensor ? "bf16" : "float8"));
  }
  const std::string_view code = codes.at(static_cast<std::size_t>(tensor->dtype()));
  return {fmt::format("{}{}", dtype_size(tensor->dtype()) == 1 ? '|' : '<', code), tensor->shape(),
          *tensor};
}

Value NpyArray::tagged() const {
  return Tagged("array", Dict{{"descr", descr}, {"shape", to_value(shape)}, {"data", data}});
}

std::string NpyArray::header() const {
  std::string text =
      fmt::format("{{'descr': {}, 'fortran_order': False, 'shape': {}, }}", python_literal(descr),
                  python_literal(Tuple{to_value(shape).as<List>()}));
  // NumPy leaves room for the first extent to grow, and then aligns the elements.
  constexpr std::size_t longest_extent = 21;
  text.append(shape.empty() ? 0 : longest_extent - std::to_string(shape[0]).size(), ' ');
  const bool is_long = text.size() > UINT16_MAX - Tensor::alignment;
  std::string length(is_long ? 4 : 2, '\0');
  text.append(
      Tensor::alignment - (magic.size() + 2 + length.size() + text.size() + 1) % Tensor::alignment,
      ' ') += '\n';
  const std::size_t size = text.size();
  std::memcpy(length.data(), &size, length.size());
  return std::string(magic) + std::string{is_long ? '\2' : '\1', 0} + length + text;
}

}  // namespace callsign::files
