callsign_add_part(runtime
  ON schemas
  USES Iconv::Iconv Boost::boost nlohmann_json::nlohmann_json PkgConfig::sodium PkgConfig::zip PkgConfig::zmq
       PkgConfig::xxhash Threads::Threads
  UNITS src+directory+files+os+text transport+wire)
target_include_directories(callsign_runtime SYSTEM PRIVATE ${CALLSIGN_CPPZMQ_DIR} ${CALLSIGN_UTFCPP_DIR})
set_source_files_properties(src/release.cpp PROPERTIES
  COMPILE_DEFINITIONS CALLSIGN_VERSION="${PROJECT_VERSION}")
