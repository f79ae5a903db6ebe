cmake_minimum_required(VERSION 3.22)
project(callsign VERSION 0.1.0 LANGUAGES CXX)

option(CALLSIGN_BUILD_TESTS "Build the tests, examples and benchmarks" OFF)
option(CALLSIGN_WERROR "Treat warnings as errors" OFF)
set(CALLSIGN_SANITIZE "" CACHE STRING "Sanitizers to build with, as -fsanitize= takes them")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Parts.cmake)
include(cmake/CallsignModule.cmake)

add_subdirectory(schemas)
add_subdirectory(runtime)
add_subdirectory(registry)
add_subdirectory(worker)
add_subdirectory(driver)
add_subdirectory(cli)

include(cmake/Package.cmake)

if(CALLSIGN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(examples/hello)
  add_subdirectory(bench)
  add_subdirectory(tests)
endif()
