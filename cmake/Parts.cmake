# callsign_add_part(NAME [IN folder] [ON parts...] [USES libraries...] [UNITS folders...])
#
# Makes the static library callsign_NAME from the sources under the folder's src/. Its include/ is its
# interface, and is all that the parts built ON it can include. UNITS are as callsign_unite_folders
# takes them.
function(callsign_add_part name)
  cmake_parse_arguments(PARSE_ARGV 1 part "" "IN" "ON;USES;UNITS")
  cmake_path(APPEND CMAKE_CURRENT_SOURCE_DIR ${part_IN} OUTPUT_VARIABLE folder)
  list(TRANSFORM part_ON PREPEND callsign_)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/src/*.cpp)
  add_library(callsign_${name} STATIC ${sources})
  target_include_directories(callsign_${name} PUBLIC ${folder}/include PRIVATE ${folder}/src)
  target_link_libraries(callsign_${name} PUBLIC ${part_ON} fmt::fmt PRIVATE ${part_USES})
  callsign_unite_folders(callsign_${name} ${part_UNITS})
endfunction()
