#include "client/result_store.hpp"

#include "directory/cluster_directory.hpp"
#include "files/tree.hpp"
#include "os/file.hpp"
#include "os/host.hpp"
#include "text/digest.hpp"
#include "text/number.hpp"
#include "text/wording.hpp"

#include <callsign/files.hpp>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <sstream>

namespace callsign::driver {
namespace {

namespace fs = std::filesystem;

constexpr int entry_format = 1;
constexpr std::string_view entry_ending = ".safetensors";
/// A smaller entry is read as soon as it is found.
constexpr std::size_t large_entry_bytes = 128 * kibibyte;
/// Counting whole blocks bounds the number of entries too.
constexpr std::uint64_t block_bytes = 4 * kibibyte;

std::uint64_t in_blocks(std::uint64_t bytes) {
  return (bytes + block_bytes - 1) / block_bytes * block_bytes;
}

bool is_hex(std::string_view text, std::size_t length) {
  return text.size() == length && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

Value as_byte_list(const std::set<std::string>& texts) {
  List items;
  for (const std::string& text : texts) {
    items.emplace_back(Bytes(os::as_bytes(text).begin(), os::as_bytes(text).end()));
  }
  return items;
}

std::set<std::string> texts_in(const Value& byte_list) {
  std::set<std::string> texts;
  for (const Value& item : byte_list.as<List>()) {
    texts.emplace(os::as_text(item.as<Bytes>()));
  }
  return texts;
}

/// Reading is quicker than mapping for a small file.
os::Buffer contents_of(int file) {
  const std::size_t size = os::file_size(file);
  if (size >= large_entry_bytes) {
    return os::map_copy_on_write(file);
  }
  const std::shared_ptr<std::byte> bytes = os::allocate(size);
  return {bytes, static_cast<std::size_t>(os::checked(::read(file, bytes.get(), size), "read"))};
}

/// The parts of a key, each with the words for a change to it.
std::vector<std::pair<std::string, std::string>> parts_of(const CallKey& key) {
  std::vector<std::pair<std::string, std::string>> parts{
      {key.function.code, "its code has changed"},
      {key.function.packages, "the workers' packages have changed"},
      {key.function.script_arguments, "the script's arguments differ"},
      {key.setting, "its trial or its ranks differ"},
      {key.files, "the files behind its paths differ"}};
  for (std::size_t at = 0; at < key.arguments.size(); ++at) {
    parts.emplace_back(key.arguments[at],
                       fmt::format("argument {} differs", key.signature->parameters.at(at).name));
  }
  return parts;
}

/// The file `usage`, locked. It holds the folder's bytes, as of the last count plus what was stored
/// since, so that only an eviction need list the entries.
class Usage {
 public:
  explicit Usage(const fs::path& folder)
      : file_(os::checked(::open((folder / "usage").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666),
                          "open the cache's count of bytes")) {
    // Where a file system has no locks, the count may be a little short until the next eviction.
    ::flock(file_.get(), LOCK_EX);
  }

  std::optional<std::uint64_t> read() const {
    std::string text;
    std::uint64_t bytes = 0;
    os::read_some(file_.get(), text);
    return read_number(trim(text), bytes) ? std::optional(bytes) : std::nullopt;
  }

  void write(std::uint64_t bytes) const {
    const std::string text = fmt::format("{:020}\n", bytes);
    os::checked(::pwrite(file_.get(), text.data(), text.size(), 0), "count the cache's bytes");
  }

 private:
  os::Descriptor file_;
};

}  // namespace

ResultStore::ResultStore(const fs::path& folder)
    : folder_(fs::absolute(folder.empty() ? callsign_home() / ".results" : folder)) {
  if (const std::optional<std::string> text = os::environment("CALLSIGN_RESULTS_MIB")) {
    std::uint32_t count = 0;
    if (!read_number(*text, count)) {
      throw BadOption(fmt::format("CALLSIGN_RESULTS_MIB must be a whole number, not '{}'", *text));
    }
    max_bytes_ = count * std::uint64_t{mebibyte};
  }
}

fs::path ResultStore::path_of(const std::string& entry) const {
  return fmt::format("{}/{}/{}{}", folder_.native(), entry.substr(0, 2), entry, entry_ending);
}

fs::path ResultStore::last_call_path(const CallKey& key) const {
  return folder_ / "last-calls" / digest({key.signature->name});
}

std::optional<ResultStore::Found> ResultStore::find(const std::string& entry,
                                                    bool is_wanted) const {
  const os::Descriptor file(::open(path_of(entry).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) {
    return std::nullopt;
  }
  try {
    const os::Buffer contents = contents_of(file.get());
    const bool reads = is_wanted || contents.size < large_entry_bytes;
    const Value whole = files::unflatten(files::parse_safetensors(contents), std::nullopt,
                                         reads ? files::Depth::verified : files::Depth::outline);
    if (whole.at("format").as<int>() != entry_format || whole.at("key") != Value(entry)) {
      throw BadFile("it is of another key or format");
    }
    ::futimens(file.get(), nullptr);
    return Found{{whole.at("digest").as<std::string>(), texts_in(whole.at("paths")),
                  texts_in(whole.at("functions"))},
                 whole.at("callees").as<Callees>(),
                 reads ? wire::encode_value(whole.at("result")).copy() : wire::Payload()};
  } catch (const std::exception& error) {
    throw BadFile(error.what());
  }
}

std::size_t ResultStore::store(const CallKey& key, const Callees& callees, const Value& result,
                               const ValueSummary& summary) const {
  const std::string entry = key.digest();
  const fs::path path = path_of(entry);
  if (!fs::exists(path.parent_path())) {
    if (folder_.parent_path() == callsign_home()) {
      os::make_private_directory(callsign_home());
      os::make_private_directory(folder_);
    }
    fs::create_directories(path.parent_path());
  }
  // A power cut may damage the entry, which is then a miss.
  save(path,
       Dict{{"format", entry_format},
            {"key", entry},
            {"function", key.signature->name},
            {"digest", summary.digest},
            {"paths", as_byte_list(summary.paths)},
            {"functions", as_byte_list(summary.functions)},
            {"callees", to_value(callees)},
            {"result", result}},
       {.durable = false});
  std::error_code evicted_already;
  const std::uintmax_t bytes = fs::file_size(path, evicted_already);
  note_last_call(key);
  return account(evicted_already ? 0 : in_blocks(bytes));
}

/// It only explains misses, so it is written in place. Replacing it would take as long as the
/// entry.
void ResultStore::note_last_call(const CallKey& key) const {
  const fs::path path = last_call_path(key);
  ::mkdir(path.parent_path().c_str(), 0777);
  std::string lines;
  for (const auto& [part, change] : parts_of(key)) {
    lines += part + "\n";
  }
  const os::Descriptor file(
      ::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666));
  std::ignore = ::write(file.get(), lines.data(), lines.size());
}

std::size_t ResultStore::account(std::uint64_t bytes) const {
  const Usage usage(folder_);
  if (const std::optional<std::uint64_t> before = usage.read();
      before && *before + bytes <= max_bytes_) {
    usage.write(*before + bytes);
    return 0;
  }
  const std::vector<Listed> entries = list();
  std::uint64_t total = 0;
  for (const Listed& entry : entries) {
    total += in_blocks(entry.bytes);
  }
  // Leave room, so that the next entries need no listing. The newest is the one just stored.
  const std::uint64_t goal = total > max_bytes_ ? max_bytes_ / 5 * 4 : max_bytes_;
  std::size_t evicted = 0;
  for (; evicted + 1 < entries.size() && total > goal; ++evicted) {
    std::error_code ignored;
    fs::remove(entries[evicted].path, ignored);
    total -= in_blocks(entries[evicted].bytes);
  }
  usage.write(total);
  return evicted;
}

std::string ResultStore::explain_miss(const CallKey& key) const {
  std::istringstream lines;
  try {
    lines.str(os::read_file(last_call_path(key), mebibyte));
  } catch (const BadFile&) {
    return "it has no stored result";
  }
  std::vector<std::string> changes;
  for (const auto& [part, change] : parts_of(key)) {
    if (std::string before; !std::getline(lines, before) || before != part) {
      changes.push_back(change);
    }
  }
  return changes.empty() ? "its stored result has been removed"
                         : join(changes, ", and ") + " (against its last stored call)";
}

std::vector<ResultStore::Listed> ResultStore::list() const {
  constexpr std::chrono::hours draft_life{24};
  std::vector<Listed> entries;
  for (const fs::path& part : os::entries_of(folder_)) {
    // The folder may hold the user's own files too.
    if (!is_hex(part.filename().native(), 2)) {
      continue;
    }
    for (fs::path& path : os::entries_of(part)) {
      struct stat status {};
      if (is_hex(path.stem().native(), digest_length) && path.extension() == entry_ending &&
          ::stat(path.c_str(), &status) == 0) {
        entries.push_back({std::move(path), static_cast<std::uint64_t>(status.st_size),
                           status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec});
      } else if (path.filename().native().starts_with(os::DraftFile::prefix) &&
                 !is_fresh(path, draft_life)) {
        ::unlink(path.c_str());
      }
    }
  }
  std::ranges::sort(entries, {}, &Listed::used_at_nanos);
  return entries;
}

std::optional<std::string> ResultStore::function_of(const Listed& entry) {
  try {
    return load(entry.path, {.entry = "function", .mmap = true}).as<std::string>();
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::uint64_t ResultStore::clear() const {
  std::uint64_t bytes = 0;
  std::error_code ignored;
  for (const Listed& entry : list()) {
    bytes += fs::remove(entry.path, ignored) ? entry.bytes : 0;
  }
  for (const fs::path& path : os::entries_of(folder_ / "last-calls")) {
    if (is_hex(path.filename().native(), digest_length)) {
      fs::remove(path, ignored);
    }
  }
  if (bytes > 0) {
    Usage(folder_).write(0);
  }
  return bytes;
}

}  // namespace callsign::driver
