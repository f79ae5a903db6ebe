#include "launch/bundle.hpp"

#include "launch/conversation.hpp"
#include "os/file.hpp"
#include "os/memory.hpp"
#include "text/digest.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>
#include <unistd.h>

namespace callsign::driver {
namespace {

/// bash reads the braces whole before it runs them, so what follows is left for tar. Each file is
/// put in place by a rename, so no task reads half of one. `.callsign-delivered-1` lists what the
/// last bundle had, with a NUL after each path and a folder after its contents. Only those are ever
/// removed, and not if something has written to them since.
constexpr std::string_view unpack_script = R"bash({
set -e -o pipefail
shopt -s dotglob nullglob
mkdir -p -m 700 -- "${1%/*}"
mkdir -p -- "$1"
cd -- "$1" >/dev/null
delivered=.callsign-delivered-1
stage=$(mktemp -d .callsign-new.XXXXXX)
trap 'rm -rf "$stage"' EXIT
new=$stage/files
mkdir "$new"
tar -x -z -m -o -f - -C "$new"

list() {
  local entry
  for entry in "$new/$1"*; do
    [[ ! -d $entry ]] || list "${entry#"$new/"}/"
    printf './%s\0' "${entry#"$new/"}"
  done
}
move() {
  local entry files=()
  mkdir -p "./$1"
  for entry in "$new/$1"*; do
    if [[ -d $entry ]]; then move "${entry#"$new/"}/"; else files+=("$entry"); fi
  done
  ((${#files[@]} == 0)) || printf '%s\0' "${files[@]}" | xargs -0 mv -f -t "./$1"
}

list "" >"$stage/list"
[[ ! -e $delivered ]] || while IFS= read -r -d '' path; do
  if [[ -d $path ]]; then
    [[ -d $new/$path ]] || rmdir "$path/__pycache__" "$path" 2>/dev/null || true
  elif [[ ! -f $new/$path && ! $path -nt $delivered ]]; then
    name=${path##*/}
    rm -f "$path" "${path%/*}/__pycache__/${name%.py}".*.pyc
  fi
done <"$delivered"
mv -f "$stage/list" "$delivered"
move ""
exit
}
)bash";

/// The same files always give the same bytes.
std::string archive_of(const SourceFiles& files) {
  std::string names;
  for (const std::string& name : files.subfolders) {
    names += "./" + name + '\0';
  }
  for (const auto& [name, size] : files.sizes) {
    names += "./" + name + '\0';
  }
  const os::Descriptor list = os::sealed_segment("callsign-names", names);
  ::lseek(list.get(), 0, SEEK_SET);
  os::Captured tar = os::capture(
      {.arguments = {"tar", "--create", "--gzip", "--file=-", "--dereference", "--hard-dereference",
                     "--mtime=@0", "--owner=0", "--group=0", "--numeric-owner", "--mode=u+rwX",
                     "--no-recursion", "--null", "--files-from=-"},
       .descriptors = {list.get()},
       .directory = files.folder,
       .unset = {"TAR_OPTIONS", "GZIP"}},
      bounds::launch_time);
  // 1 means that a file, such as a log, changed as it was read.
  if (!tar.status || tar.status->signal != 0 || tar.status->code > 1) {
    throw BadFile(fmt::format("cannot sync {}: tar {}{}", files.folder.string(),
                              tar.status ? tar.status->describe() : "took too long",
                              indented_tail(tar.err)));
  }
  return std::move(tar.out);
}

}  // namespace

Bundle::Bundle(SourceFiles files) : files_(std::move(files)) {
  try {
    std::string stream = archive_of(files_);
    digest_ = digest({stream}).substr(0, 12);
    stream.insert(0, unpack_script);
    size_ = stream.size();
    stream_ = os::sealed_segment("callsign-bundle", stream);
  } catch (const std::system_error& error) {
    throw BadFile(fmt::format("cannot sync {}: {}", files_.folder.string(), error.what()));
  }
}

os::Descriptor Bundle::open() const { return os::open_for_reading(os::path_of(stream_.get())); }

std::string Bundle::contents() const { return os::read_file(os::path_of(stream_.get()), size_); }

std::string Bundle::describe(const std::string& destination) const {
  return fmt::format("sending {} ({}) of {} to {}, as the bundle {}{}",
                     counted(files_.sizes.size(), "file"), describe_bytes(files_.bytes()),
                     files_.folder.string(), destination, digest_, files_.describe_left_out());
}

}  // namespace callsign::driver
