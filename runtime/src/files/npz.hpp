// NumPy's .npz format: a ZIP archive of .npy files.
#pragma once

#include "files/depth.hpp"
#include "os/draft_file.hpp"

#include <callsign/value.hpp>

#include <filesystem>
#include <optional>
#include <string>

namespace callsign::files {

/// Reads every array, or just the one named. Throws BadFile.
Dict read_npz(const std::filesystem::path& path, const std::optional<std::string>& only,
              Depth depth);

/// Writes a dict with str keys. Like numpy.savez, it names other arrays arr_0, arr_1 and so on.
void write_npz(os::DraftFile& file, const Value& value, bool compress);

/// A sparse array, if the members are those that `scipy.sparse.save_npz` writes.
Value sparse_or_dict(Dict members);

}  // namespace callsign::files
