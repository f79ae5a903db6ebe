# callsign_unite_folders(TARGET [FOLDER+FOLDER...]...)
#
# Compiles the sources of each of the target's folders as one translation unit. Every unit pays
# several seconds for the headers and templates that all our files use, so small folders can share
# one: write them as os+text. An edit recompiles its whole unit, so keep each to about half a minute.
function(callsign_unite_folders target)
  if(NOT CALLSIGN_UNITY)
    return()
  endif()
  set_target_properties(${target} PROPERTIES
    UNITY_BUILD ON
    UNITY_BUILD_MODE GROUP
    UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME unit)
    foreach(shared IN LISTS ARGN)
      string(REPLACE + ";" folders ${shared})
      if(unit IN_LIST folders)
        list(JOIN folders _ unit)
      endif()
    endforeach()
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP "${unit}")
  endforeach()
endfunction()
