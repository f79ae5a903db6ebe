# Finds the libraries. If any is missing, names all the packages to install at once.

function(callsign_refuse_without)
  list(REMOVE_DUPLICATES ARGN)
  list(JOIN ARGN " " packages)
  message(FATAL_ERROR "Callsign needs libraries that are not installed. On Debian or Ubuntu, run:\n"
                      "  sudo apt-get install ${packages}\n"
                      "Elsewhere, install the development packages of the same libraries.")
endfunction()

set(missing "")
macro(callsign_need found package)
  if(NOT ${found})
    list(APPEND missing ${package})
  endif()
endmacro()

find_package(Threads REQUIRED)
find_package(Iconv REQUIRED)
find_package(Boost 1.74 QUIET)
callsign_need(Boost_FOUND libboost-dev)
find_package(CLI11 QUIET)
callsign_need(CLI11_FOUND libcli11-dev)
find_package(Eigen3 QUIET NO_MODULE)
callsign_need(Eigen3_FOUND libeigen3-dev)
find_package(fmt QUIET)
callsign_need(fmt_FOUND libfmt-dev)
find_package(nlohmann_json QUIET)
callsign_need(nlohmann_json_FOUND nlohmann-json3-dev)
find_package(OpenSSL 1.1.1 QUIET)
callsign_need(OpenSSL_FOUND libssl-dev)
find_package(TBB QUIET)
callsign_need(TBB_FOUND libtbb-dev)
find_package(yaml-cpp QUIET)
callsign_need(yaml-cpp_FOUND libyaml-cpp-dev)
find_package(ZLIB QUIET)
callsign_need(ZLIB_FOUND zlib1g-dev)

# Debian ships no working CMake package for these.
find_package(PkgConfig QUIET)
callsign_need(PkgConfig_FOUND pkg-config)
if(PkgConfig_FOUND)
  pkg_check_modules(zmq IMPORTED_TARGET libzmq>=4.3)
  pkg_check_modules(sodium IMPORTED_TARGET libsodium)
  pkg_check_modules(sqlite IMPORTED_TARGET sqlite3)
  pkg_check_modules(zip IMPORTED_TARGET libzip)
  pkg_check_modules(xxhash IMPORTED_TARGET libxxhash>=0.8)
  pkg_check_modules(capnp IMPORTED_TARGET capnp)
endif()
callsign_need(zmq_FOUND libzmq3-dev)
callsign_need(sodium_FOUND libsodium-dev)
callsign_need(sqlite_FOUND libsqlite3-dev)
callsign_need(zip_FOUND libzip-dev)
callsign_need(xxhash_FOUND libxxhash-dev)
callsign_need(capnp_FOUND libcapnp-dev)

find_path(CALLSIGN_CPPZMQ_DIR zmq.hpp)
callsign_need(CALLSIGN_CPPZMQ_DIR cppzmq-dev)
find_path(CALLSIGN_UTFCPP_DIR utf8.h PATH_SUFFIXES utf8cpp)
callsign_need(CALLSIGN_UTFCPP_DIR libutfcpp-dev)
find_program(CALLSIGN_CAPNP capnp)
callsign_need(CALLSIGN_CAPNP capnproto)
find_program(CALLSIGN_CAPNP_CXX capnpc-c++)
callsign_need(CALLSIGN_CAPNP_CXX capnproto)

if(missing)
  callsign_refuse_without(${missing})
endif()

# These flags are for libzmq's own dependencies. CMake orders them differently when it configures a
# second time, and ccache would then miss.
set_target_properties(PkgConfig::zmq PROPERTIES
  INTERFACE_COMPILE_OPTIONS ""
  INTERFACE_INCLUDE_DIRECTORIES ${zmq_INCLUDEDIR})

if(NOT TARGET yaml-cpp::yaml-cpp)
  add_library(yaml-cpp::yaml-cpp ALIAS yaml-cpp)
endif()
