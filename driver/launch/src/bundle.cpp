#include "launch/bundle.hpp"

#include "directory/cluster_directory.hpp"
#include "os/file.hpp"
#include "os/host.hpp"
#include "os/memory.hpp"
#include "os/subprocess.hpp"
#include "text/digest.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>
#include <unistd.h>

namespace callsign::driver {
namespace {

/// bash reads the whole { } block before running it, so the rest of the input is left for tar.
/// Files are installed by rename, so no task reads a partial one. docs/sync.md gives the rules for
/// what is kept, and the format of the list.
constexpr std::string_view unpack_script = R"bash({
set -e -o pipefail
shopt -s dotglob nullglob
mkdir -p -m 700 -- "${1%/*}"
mkdir -p -- "$1"
cd -- "$1" >/dev/null
list=.callsign-delivered-1
stage=$(mktemp -d .callsign-new.XXXXXX)
trap 'rm -rf "$stage"' EXIT
new=$stage/files
mkdir "$new"
tar -x -z -m -o -f - -C "$new"

# Adds to `paths` what the bundle has in a folder. A folder comes after its contents.
walk() {
  local entry
  for entry in "$new/$1"/*; do
    [[ ! -d $entry ]] || walk "${entry#"$new/"}"
    paths+=("${entry#"$new/"}")
  done
}
# Sets `sums` to the checksums of `files`.
add_up() {
  : >"$stage/sums"
  ((${#files[@]} == 0)) || printf '%s\0' "${files[@]}" | xargs -0 sha256sum >"$stage/sums"
  mapfile -t sums < <(sed 's/^\\//' "$stage/sums" | cut -c 1-64)
}
set_aside() {
  rm -rf ".callsign-replaced/$1"
  mkdir -p ".callsign-replaced/${1%/*}"
  mv -f "$1" ".callsign-replaced/$1"
}
move() {
  local entry files=()
  mkdir -p "$1"
  for entry in "$new/$1"/*; do
    if [[ -d $entry ]]; then move "${entry#"$new/"}"; else files+=("$entry"); fi
  done
  ((${#files[@]} == 0)) || printf '%s\0' "${files[@]}" | xargs -0 mv -f -t "$1"
}

# By path: each file's checksum in the last bundle, in this one, and in the folder now.
declare -A last sent now
earlier=() paths=() files=()
[[ ! -e $list ]] || while IFS= read -r -d '' line; do
  earlier+=("${line#* }")
  last[${line#* }]=${line%% *}
done <"$list"
walk .
for path in "${paths[@]}"; do
  if [[ -d $new/$path ]]; then sent[$path]=folder; else files+=("$new/$path"); fi
done
add_up
for at in "${!files[@]}"; do sent[${files[at]#"$new/"}]=${sums[at]}; done
files=()
for path in "${earlier[@]}"; do [[ ! -f $path ]] || files+=("$path"); done
for path in "${paths[@]}"; do [[ ! -f $path || -n ${last[$path]} ]] || files+=("$path"); done
add_up
for at in "${!files[@]}"; do now[${files[at]}]=${sums[at]}; done

for path in "${earlier[@]}"; do
  if [[ ${last[$path]} == folder ]]; then
    [[ -d $new/$path ]] || rmdir "$path/__pycache__" "$path" 2>/dev/null || true
  elif [[ ! -f $new/$path && ${now[$path]} == "${last[$path]}" ]]; then
    name=${path##*/}
    rm -f "$path" "${path%/*}/__pycache__/${name%.py}".*.pyc
  fi
done
for path in "${paths[@]}"; do
  printf '%s %s\0' "${sent[$path]}" "$path"
  [[ ! -d $path ]] || now[$path]=folder
  [[ -e $path && ${now[$path]} != "${sent[$path]}" ]] || continue
  if [[ -f $path && -f $new/$path && ${sent[$path]} == "${last[$path]}" ]]; then
    rm "$new/$path"
  elif [[ ! -f $path || ${now[$path]} != "${last[$path]}" ]]; then
    set_aside "$path"
  fi
done >"$stage/list"
move .
mv -f "$stage/list" "$list"
exit
}
)bash";

constexpr const char* kept_variable = "CALLSIGN_KEPT_BUNDLE";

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
  // Exit code 1 means that a file, such as a log, changed while tar read it.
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
    const std::string kept = os::environment(kept_variable).value_or("");
    std::string stream = std::filesystem::exists(kept)
                             ? os::read_file(kept, 2 * bounds::max_synced_bytes)
                             : archive_of(files_);
    ::unlink(kept.c_str());
    digest_ = digest({stream}).substr(0, 12);
    stream.insert(0, unpack_script);
    size_ = stream.size();
    stream_ = os::sealed_segment("callsign-bundle", stream);
  } catch (const std::system_error& error) {
    throw BadFile(fmt::format("cannot sync {}: {}", files_.folder.string(), error.what()));
  }
}

std::string Bundle::keep_for_job() const {
  const std::filesystem::path folder = callsign_home() / ".code" / "detached";
  os::make_private_directory(callsign_home());
  os::make_private_directory(folder);
  // Remove old bundles: a job that is cancelled while pending leaves its bundle behind.
  os::remove_oldest(folder, 0,
                    [](const auto& file) { return !is_fresh(file, std::chrono::days(60)); });
  const std::filesystem::path file = folder / (digest_ + "-" + to_hex(random_bytes(4)) + ".tar.gz");
  os::replace_file(file, std::string_view(contents()).substr(unpack_script.size()));
  return fmt::format("export {}={}\n", kept_variable, shell_quoted(file));
}

os::Descriptor Bundle::open() const { return os::open_for_reading(os::path_of(stream_.get())); }

std::string Bundle::contents() const { return os::read_file(os::path_of(stream_.get()), size_); }

std::string Bundle::describe(const std::string& destination) const {
  return fmt::format("sending {} ({}) of {} to {}, as the bundle {}{}",
                     counted(files_.sizes.size(), "file"), describe_bytes(files_.bytes()),
                     files_.folder.string(), destination, digest_, files_.describe_left_out());
}

}  // namespace callsign::driver
