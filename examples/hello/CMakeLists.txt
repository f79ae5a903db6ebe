cmake_minimum_required(VERSION 3.22)
project(hello LANGUAGES CXX)

if(NOT TARGET callsign::callsign)
  find_package(callsign REQUIRED)
endif()

callsign_add_module(stats stats.cpp)

add_executable(hello driver.cpp)
target_link_libraries(hello PRIVATE callsign::callsign)
