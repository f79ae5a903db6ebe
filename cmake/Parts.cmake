# callsign_add_part(NAME SOURCES files... [ON parts...] [USES libraries...] [UNITS folders...])
#
# Makes the static library callsign_NAME from the current directory. It sees the headers of the
# parts that it is built ON, and of no others: that keeps includes running one way. UNITS are as
# callsign_unite_folders takes them.
function(callsign_add_part name)
  cmake_parse_arguments(PARSE_ARGV 1 part "" "" "SOURCES;ON;USES;UNITS")
  list(TRANSFORM part_ON PREPEND callsign_)
  add_library(callsign_${name} STATIC ${part_SOURCES})
  target_include_directories(callsign_${name} PUBLIC src include)
  target_link_libraries(callsign_${name} PUBLIC ${part_ON} fmt::fmt PRIVATE ${part_USES})
  callsign_unite_folders(callsign_${name} ${part_UNITS})
endfunction()
