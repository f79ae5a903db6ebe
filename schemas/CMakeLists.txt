set(schemas value.capnp signature.capnp protocol.capnp)
list(TRANSFORM schemas APPEND .c++ OUTPUT_VARIABLE sources)
list(TRANSFORM schemas APPEND .h OUTPUT_VARIABLE headers)
add_custom_command(
  OUTPUT ${sources} ${headers}
  COMMAND ${CALLSIGN_CAPNP} compile -o ${CALLSIGN_CAPNP_CXX}:${CMAKE_CURRENT_BINARY_DIR} ${schemas}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS ${schemas}
  VERBATIM)

add_library(callsign_schemas STATIC ${sources})
target_compile_options(callsign_schemas PRIVATE -w)
target_include_directories(callsign_schemas SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
# The shared libraries: Debian's static ones are not position-independent.
target_link_libraries(callsign_schemas PUBLIC PkgConfig::capnp)
