#include "jit/library_copies.hpp"

#include "jit/libraries.hpp"
#include "os/memory.hpp"
#include "text/digest.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <set>

namespace callsign::worker {
namespace {

using DynamicEntries = std::vector<std::pair<Elf64_Sxword, std::string>>;

template <class T>
std::string_view bytes_of_structs(const T* first, std::size_t count) {
  return {reinterpret_cast<const char*>(first), count * sizeof(T)};
}

/// This program's ELF header, from which a stub takes its machine type.
Elf64_Ehdr own_elf_header() {
  Dl_info self{};
  ::dladdr(reinterpret_cast<void*>(&own_elf_header), &self);
  return *static_cast<const Elf64_Ehdr*>(self.dli_fbase);
}

/// Builds a shared library that has no code, only these dynamic entries.
std::string stub_library(const DynamicEntries& entries) {
  struct Head {
    Elf64_Ehdr file;
    std::array<Elf64_Phdr, 3> segments;
    Elf64_Sym null_symbol;
  };
  std::string strings(1, '\0');
  std::vector<Elf64_Dyn> dynamic;
  for (const auto& [tag, text] : entries) {
    dynamic.push_back({tag, {strings.size()}});
    strings += text + '\0';
  }
  const std::size_t dynamic_bytes = (dynamic.size() + 5) * sizeof(Elf64_Dyn);
  dynamic.insert(dynamic.end(), {{DT_STRTAB, {sizeof(Head) + dynamic_bytes}},
                                 {DT_STRSZ, {strings.size()}},
                                 {DT_SYMTAB, {offsetof(Head, null_symbol)}},
                                 {DT_SYMENT, {sizeof(Elf64_Sym)}},
                                 {DT_NULL, {0}}});
  const std::size_t size = sizeof(Head) + dynamic_bytes + strings.size();
  const auto page = static_cast<Elf64_Xword>(::getpagesize());
  constexpr Elf64_Word data = PF_R | PF_W;
  Head head{own_elf_header(),
            {{{PT_LOAD, data, 0, 0, 0, size, size, page},
              {PT_DYNAMIC, data, sizeof(Head), sizeof(Head), sizeof(Head), dynamic_bytes,
               dynamic_bytes, alignof(Elf64_Dyn)},
              {PT_GNU_STACK, data, 0, 0, 0, 0, 0, 0}}},
            {}};
  head.file.e_type = ET_DYN;
  head.file.e_entry = head.file.e_shoff = head.file.e_shnum = head.file.e_shstrndx = 0;
  head.file.e_phoff = offsetof(Head, segments);
  head.file.e_phnum = head.segments.size();
  return std::string(bytes_of_structs(&head, 1))
      .append(bytes_of_structs(dynamic.data(), dynamic.size()))
      .append(strings);
}

/// A library that calls dladdr may look for files beside itself, which a copy would not find.
bool is_better_loaded_in_place(const SharedLibrary& library) {
  return library.contents.find("dladdr") != std::string::npos &&
         ::access(library.path.c_str(), R_OK) == 0 &&
         digest_of_file(library.path) == digest({library.contents});
}

}  // namespace

// The loader maps the bundle's direct dependencies before theirs, and doesn't search for a name
// that is a mapped library's SONAME. So each copy gets a stub whose SONAME is the library's name.
std::string LibraryCopies::bundle(const std::string& first,
                                  const std::vector<SharedLibrary>& libraries) {
  DynamicEntries entries;
  for (const SharedLibrary& library : libraries) {
    // A copy can't find an installed library by $ORIGIN, so a stub loads that library first.
    if (library.contents.empty() && !library.path.starts_with("/lib") &&
        !library.path.starts_with("/usr/lib")) {
      const std::string folder = std::filesystem::path(library.path).parent_path();
      entries.emplace_back(DT_NEEDED,
                           hold(stub_library({{DT_RUNPATH, folder}, {DT_NEEDED, library.name}})));
    }
  }
  entries.emplace_back(DT_NEEDED, first);
  for (const SharedLibrary& library : libraries) {
    if (library.contents.empty()) {
      continue;
    }
    const std::string& copy = copy_of(library);
    entries.emplace_back(DT_NEEDED, copy);
    for (const std::string& name : std::set{library.name, library.path}) {
      entries.emplace_back(DT_NEEDED, hold(stub_library({{DT_SONAME, name}, {DT_NEEDED, copy}})));
    }
  }
  return hold(stub_library(entries));
}

const std::string& LibraryCopies::copy_of(const SharedLibrary& library) {
  // Two modules may reach one file by different paths.
  std::string& copy = copy_by_digest_[digest({library.contents})];
  if (copy.empty()) {
    copy = is_better_loaded_in_place(library) ? library.path : hold(library.contents);
  }
  return copy;
}

std::string LibraryCopies::hold(std::string_view contents) {
  files_.push_back(os::sealed_segment("callsign-library", contents));
  return os::path_for_children(files_.back().get());
}

}  // namespace callsign::worker
