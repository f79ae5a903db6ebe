set(page_files "#pragma once\n")
foreach(file dashboard.css dashboard.js drawing.js page.css study.js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/pages/${file})
  file(READ src/pages/${file} text)
  string(MAKE_C_IDENTIFIER ${file} name)
  string(APPEND page_files "inline constexpr const char* ${name} = R\"callsign(${text})callsign\";\n")
endforeach()
file(CONFIGURE OUTPUT page_files.hpp CONTENT "@page_files@" @ONLY)

add_executable(callsign_command
  src/commands/build.cpp
  src/commands/cache.cpp
  src/commands/call.cpp
  src/commands/dashboard.cpp
  src/commands/doctor.cpp
  src/commands/down.cpp
  src/commands/functions.cpp
  src/commands/inspect.cpp
  src/commands/launch_flags.cpp
  src/commands/logs.cpp
  src/commands/map.cpp
  src/commands/reload.cpp
  src/commands/results.cpp
  src/commands/signals.cpp
  src/commands/status.cpp
  src/commands/studies.cpp
  src/commands/sweep.cpp
  src/commands/target.cpp
  src/commands/up.cpp
  src/commands/worker.cpp
  src/dashboard/cluster_view.cpp
  src/dashboard/http_server.cpp
  src/dashboard/metrics.cpp
  src/dashboard/site.cpp
  src/directory_change.cpp
  src/main.cpp
  src/report/csv.cpp
  src/report/page.cpp
  src/report/summary.cpp
  src/terminal/arguments.cpp
  src/terminal/command_line.cpp
  src/terminal/table.cpp
  src/thread_start.cpp
  src/watch/survey.cpp
  src/watch/tables.cpp)
callsign_unite_folders(callsign_command src+commands dashboard+watch report+terminal)
set_target_properties(callsign_command PROPERTIES OUTPUT_NAME callsign)
target_include_directories(callsign_command PRIVATE src ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(callsign_command PRIVATE callsign_driver callsign_worker Boost::boost CLI11::CLI11)
# The command only calls the libraries and prints, which gains nothing from more optimisation.
target_compile_options(callsign_command PRIVATE $<$<CONFIG:Release>:-O1>)
