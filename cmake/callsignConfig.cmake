include("${CMAKE_CURRENT_LIST_DIR}/CallsignTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/CallsignModule.cmake")
