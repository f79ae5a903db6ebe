#include <callsign/files.hpp>

#include "files/structure.hpp"
#include "gil.hpp"
#include "values.hpp"
#include "wire/value_codec.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

namespace callsign::python {
namespace {

void save_object(const std::filesystem::path& path, nb::handle object, bool checksum, bool durable,
                 bool compress) {
  const Value value = from_python(object, "value", Elements::borrowed);
  without_gil([&] { save(path, value, {checksum, durable, compress}); });
}

nb::object load_object(const std::filesystem::path& path, nb::handle like,
                       const std::optional<std::string>& entry, bool verify, bool mmap,
                       bool plain) {
  LoadOptions options{.entry = entry, .verify = verify, .mmap = mmap};
  if (!like.is_none()) {
    options.like = from_python(like, "like", Elements::ignored);
  }
  return to_python(without_gil([&] { return load(path, options); }), false, {},
                   plain ? Opening::plain : Opening::stored);
}

nb::object match(nb::handle object, nb::handle like) {
  Matched matched = files::match_structure(from_python(object, "value", Elements::copied),
                                           from_python(like, "like", Elements::ignored));
  return to_python(files::require_match(std::move(matched), "the value"), false, {},
                   Opening::stored);
}

nb::bytes encode(nb::handle object) {
  const os::Buffer bytes =
      wire::encode_value(from_python(object, "value", Elements::borrowed)).contiguous();
  return nb::bytes(bytes.data.get(), bytes.size);
}

nb::object decode(const nb::bytes& bytes) {
  return to_python(wire::decode_value(wire::Payload(
      os::Buffer::copy_of({static_cast<const std::byte*>(bytes.data()), bytes.size()}))));
}

}  // namespace

void bind_files(nb::module_& core) {
  using nb::arg;
  core.def("save", save_object, arg(), arg().none(), arg(), arg(), arg());
  core.def("load", load_object, arg(), arg().none(), arg().none(), arg(), arg(), arg());
  core.def("match", match, arg().none(), arg().none());
  core.def("encode", encode, arg().none());
  core.def("decode", decode);
  core.attr("max_exception_bytes") = bounds::max_exception_bytes;
}

}  // namespace callsign::python
