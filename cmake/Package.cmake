# What other projects use: callsign::callsign (the driver library), callsign::headers and the command.

add_library(callsign_headers INTERFACE)
target_compile_features(callsign_headers INTERFACE cxx_std_20)
foreach(part runtime registry driver)
  target_include_directories(callsign_headers INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/${part}/include>)
  install(DIRECTORY ${part}/include/callsign TYPE INCLUDE)
endforeach()
add_library(callsign::headers ALIAS callsign_headers)

set(objects runtime schedule client launch search study sweep api)
list(TRANSFORM objects REPLACE ".+" "$<TARGET_OBJECTS:callsign_\\0>")
add_library(callsign SHARED ${objects})
target_link_libraries(callsign PUBLIC callsign_headers PRIVATE callsign_api)
target_link_options(callsign PRIVATE LINKER:--as-needed LINKER:-Bsymbolic-functions)
set_target_properties(callsign PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
add_dependencies(callsign callsign_command)
add_library(callsign::callsign ALIAS callsign)

set_target_properties(callsign_headers PROPERTIES EXPORT_NAME headers)
set_target_properties(callsign_command PROPERTIES EXPORT_NAME command)
set_target_properties(callsign callsign_command PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS callsign callsign_headers callsign_command EXPORT callsign
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/callsign)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(callsignConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT callsign NAMESPACE callsign:: FILE CallsignTargets.cmake
        DESTINATION ${package_directory})
install(FILES cmake/callsignConfig.cmake cmake/CallsignModule.cmake
              ${PROJECT_BINARY_DIR}/callsignConfigVersion.cmake
        DESTINATION ${package_directory})
install(FILES schemas/value.capnp schemas/signature.capnp schemas/protocol.capnp
        DESTINATION ${CMAKE_INSTALL_DATADIR}/callsign/schemas)
