// Recognises pickles, to refuse them.
#pragma once

#include <callsign/error.hpp>

#include <filesystem>

namespace callsign::files {

inline bool has_pickle_name(const std::filesystem::path& path) {
  const std::string ending = path.extension();
  return ending == ".pkl" || ending == ".pickle" || ending == ".pt" || ending == ".pth" ||
         ending == ".joblib";
}

inline bool starts_as_pickle(std::string_view bytes) {
  return bytes.size() >= 2 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5;
}

[[noreturn]] inline void refuse_pickle() {
  throw BadFile(
      "it is a pickle, which can run any code as it is read, and Callsign never unpickles; if you "
      "trust it, load it in Python and write its arrays with safetensors.torch.save_file or "
      "numpy.savez");
}

}  // namespace callsign::files
