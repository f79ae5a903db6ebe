# Run as a script: writes OUTPUT, which defines embedded_headers() to hold the files in HEADERS,
# and embedded_sitecustomize() to hold SITECUSTOMIZE.

set(entries "")
foreach(header IN LISTS HEADERS)
  cmake_path(GET header FILENAME name)
  file(READ "${header}" text)
  string(APPEND entries "    {\"${name}\", R\"callsign(${text})callsign\"},\n")
endforeach()

file(READ "${SITECUSTOMIZE}" sitecustomize)

file(WRITE "${OUTPUT}" "#include \"jit/embedded_headers.hpp\"

std::span<const callsign::worker::EmbeddedHeader> callsign::worker::embedded_headers() {
  static constexpr EmbeddedHeader headers[] = {
${entries}  };
  return headers;
}

std::string_view callsign::worker::embedded_sitecustomize() {
  return R\"callsign(${sitecustomize})callsign\";
}
")
