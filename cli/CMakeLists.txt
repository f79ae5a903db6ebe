set(page_files "#pragma once\n")
foreach(file study.css study.js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/report/${file})
  file(READ src/report/${file} text)
  string(MAKE_C_IDENTIFIER ${file} name)
  string(APPEND page_files "inline constexpr const char* ${name} = R\"callsign(${text})callsign\";\n")
endforeach()
file(CONFIGURE OUTPUT page_files.hpp CONTENT "@page_files@" @ONLY)

add_executable(callsign_command
  src/commands/build.cpp
  src/commands/cache.cpp
  src/commands/call.cpp
  src/commands/doctor.cpp
  src/commands/down.cpp
  src/commands/functions.cpp
  src/commands/inspect.cpp
  src/commands/launch_flags.cpp
  src/commands/map.cpp
  src/commands/reload.cpp
  src/commands/results.cpp
  src/commands/status.cpp
  src/commands/sweep.cpp
  src/commands/target.cpp
  src/commands/up.cpp
  src/commands/worker.cpp
  src/main.cpp
  src/report/csv.cpp
  src/report/page.cpp
  src/report/summary.cpp
  src/terminal/arguments.cpp
  src/terminal/command_line.cpp
  src/terminal/table.cpp)
set_target_properties(callsign_command PROPERTIES OUTPUT_NAME callsign)
target_include_directories(callsign_command PRIVATE src ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(callsign_command PRIVATE callsign_driver callsign_worker CLI11::CLI11)
# It runs once, on a few words, and takes the longest of any file to optimise.
set_source_files_properties(src/terminal/command_line.cpp PROPERTIES COMPILE_OPTIONS -O1)
