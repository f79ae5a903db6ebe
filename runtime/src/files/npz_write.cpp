#include "files/npy.hpp"
#include "files/npz.hpp"

#include <fmt/core.h>
#include <zip.h>

#include <array>
#include <deque>
#include <exception>

namespace callsign::files {
namespace {

/// Lets libzip write a new archive into a draft, rather than into a temporary file of its own.
class ArchiveSink {
 public:
  explicit ArchiveSink(os::DraftFile& file) : file_(file) {}

  static zip_int64_t callback(void* self, void* data, zip_uint64_t size, zip_source_cmd_t command) {
    auto& sink = *static_cast<ArchiveSink*>(self);
    try {
      return sink.obey(data, size, command);
    } catch (const std::system_error&) {
      sink.failure = std::current_exception();
      return -1;
    }
  }

  std::exception_ptr failure;

 private:
  zip_int64_t obey(void* data, zip_uint64_t size, zip_source_cmd_t command) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_WRITABLE;
      case ZIP_SOURCE_STAT:
        zip_stat_init(static_cast<zip_stat_t*>(data));
        static_cast<zip_stat_t*>(data)->valid = ZIP_STAT_SIZE;
        static_cast<zip_stat_t*>(data)->size = 0;
        return sizeof(zip_stat_t);
      case ZIP_SOURCE_WRITE:
        file_.write({static_cast<const char*>(data), size});
        end_ = std::max(end_, file_.position());
        return static_cast<zip_int64_t>(size);
      case ZIP_SOURCE_TELL_WRITE:
        return static_cast<zip_int64_t>(file_.position());
      case ZIP_SOURCE_SEEK_WRITE:
        file_.seek(static_cast<std::uint64_t>(
            zip_source_seek_compute_offset(file_.position(), end_, data, size, nullptr)));
        return 0;
      case ZIP_SOURCE_ERROR: {
        zip_error_t error{ZIP_ER_WRITE, 0, nullptr};
        return zip_error_to_data(&error, data, size);
      }
      default:
        return 0;  // There is nothing to read, and the draft's owner commits or drops it.
    }
  }

  os::DraftFile& file_;
  std::uint64_t end_ = 0;
};

Dict named_arrays(const Value& value) {
  if (const Value* sparse = value.content_of("sparse")) {
    return sparse->at("members").as<Dict>();
  }
  if (const auto* dict = value.get_if<Dict>()) {
    return *dict;
  }
  Dict arrays;
  for (const Value& item : value.items() != nullptr ? *value.items() : List{value}) {
    arrays.set(fmt::format("arr_{}", arrays.size()), item);
  }
  return arrays;
}

struct Member {
  Tensor tensor;
  std::string header;
};

void add_member(zip_t* archive, const std::string& name, Member& member, bool compress) {
  const std::array<zip_buffer_fragment_t, 2> fragments{
      {{reinterpret_cast<zip_uint8_t*>(member.header.data()), member.header.size()},
       {static_cast<zip_uint8_t*>(const_cast<void*>(member.tensor.data())),
        member.tensor.byte_size()}}};
  zip_source_t* source = zip_source_buffer_fragment(archive, fragments.data(), fragments.size(), 0);
  const zip_int64_t index =
      source != nullptr ? zip_file_add(archive, (name + ".npy").c_str(), source, ZIP_FL_ENC_UTF_8)
                        : -1;
  if (index < 0) {
    zip_source_free(source);
  }
  constexpr zip_uint32_t level_as_numpy = 6;
  if (index < 0 ||
      zip_set_file_compression(archive, static_cast<zip_uint64_t>(index),
                               compress ? ZIP_CM_DEFLATE : ZIP_CM_STORE, level_as_numpy) != 0) {
    throw BadFile(fmt::format("member {}: {}", name, zip_strerror(archive)));
  }
}

}  // namespace

void write_npz(os::DraftFile& file, const Value& value, bool compress) {
  const Dict arrays = named_arrays(value);
  if (arrays.empty()) {
    // libzip won't write an empty archive, so write its end-of-central-directory record by hand.
    file.write("PK\5\6" + std::string(18, '\0'));
    return;
  }
  ArchiveSink sink(file);
  std::deque<Member> members;
  zip_source_t* target = zip_source_function_create(&ArchiveSink::callback, &sink, nullptr);
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive(
      zip_open_from_source(target, ZIP_CREATE | ZIP_TRUNCATE, nullptr), &zip_discard);
  if (!archive) {
    zip_source_free(target);
    throw BadFile("libzip could not start an archive");
  }
  for (const auto& [key, item] : arrays) {
    const auto* name = std::get_if<std::string>(&key);
    if (name == nullptr || name->find('\0') != std::string::npos) {
      throw BadFile(
          fmt::format("the key {} can't name an array of a .npz file; save it as .safetensors",
                      detail::quote_key(key)));
    }
    const auto array = NpyArray::of(item, "the entry " + *name);
    add_member(archive.get(), *name, members.emplace_back(Member{array.data, array.header()}),
               compress);
  }
  zip_t* closing = archive.release();
  if (zip_close(closing) != 0) {
    archive.reset(closing);
    std::rethrow_exception(sink.failure ? sink.failure
                                        : std::make_exception_ptr(BadFile(zip_strerror(closing))));
  }
}

}  // namespace callsign::files
