# Run as a script: writes OUTPUT, which defines embedded_headers() to hold the files in HEADERS,
# and embedded_site_files() to hold those in SITE_FILES.

set(text "#include \"jit/embedded_headers.hpp\"\n")

function(embed name)
  string(APPEND text "
std::span<const callsign::worker::EmbeddedFile> callsign::worker::${name}() {
  static constexpr EmbeddedFile files[] = {
")
  foreach(file IN LISTS ARGN)
    cmake_path(GET file FILENAME file_name)
    file(READ "${file}" contents)
    string(APPEND text "    {\"${file_name}\", R\"callsign(${contents})callsign\"},\n")
  endforeach()
  set(text "${text}  };\n  return files;\n}\n" PARENT_SCOPE)
endfunction()

embed(embedded_headers ${HEADERS})
embed(embedded_site_files ${SITE_FILES})
file(WRITE "${OUTPUT}" "${text}")
