set(page_files "#pragma once\n")
foreach(file dashboard.css dashboard.js drawing.js page.css study.js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/pages/${file})
  file(READ src/pages/${file} text)
  string(MAKE_C_IDENTIFIER ${file} name)
  string(APPEND page_files "inline constexpr const char* ${name} = R\"callsign(${text})callsign\";\n")
endforeach()
file(CONFIGURE OUTPUT page_files.hpp CONTENT "@page_files@" @ONLY)

callsign_add_part(rows IN rows ON registry driver_types)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_executable(callsign_command ${sources})
callsign_unite_folders(callsign_command src+commands dashboard+watch jobs+report+terminal)
set_target_properties(callsign_command PROPERTIES OUTPUT_NAME callsign)
target_include_directories(callsign_command PRIVATE src ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(callsign_command 
  PRIVATE callsign_api callsign_node callsign_rows Boost::boost CLI11::CLI11)
# The command only calls the libraries and prints, which gains nothing from more optimisation.
target_compile_options(callsign_command PRIVATE $<$<CONFIG:Release>:-O1>)
