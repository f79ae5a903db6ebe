callsign_add_part(runtime
  ON schemas
  USES Iconv::Iconv Boost::boost nlohmann_json::nlohmann_json PkgConfig::sodium PkgConfig::zip PkgConfig::zmq
       PkgConfig::xxhash OpenSSL::SSL Threads::Threads
  UNITS src+directory+files+os+text transport+wire)
target_include_directories(callsign_runtime SYSTEM PRIVATE ${CALLSIGN_CPPZMQ_DIR} ${CALLSIGN_UTFCPP_DIR})
set_source_files_properties(src/release.cpp PROPERTIES
  COMPILE_DEFINITIONS CALLSIGN_VERSION="${PROJECT_VERSION}")

include(CheckCXXSymbolExists)
set(CMAKE_REQUIRED_LIBRARIES PkgConfig::xxhash)
check_cxx_symbol_exists(XXH3_64bits_dispatch xxh_x86dispatch.h CALLSIGN_XXHASH_DISPATCH)
if(CALLSIGN_XXHASH_DISPATCH)
  target_compile_definitions(callsign_runtime PRIVATE CALLSIGN_XXHASH_DISPATCH)
endif()
