find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  callsign_refuse_without(python3-dev)
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
# With nanobind's backend in a package of its own, one build serves every Python from 3.10 on.
# nanobind 2, which is what conda-forge has, builds for this Python alone.
if(COMMAND nanobind_add_backend)
  set(backend BACKEND_MODULE nanobind_backend)
endif()
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN callsign ${backend} ${sources})
callsign_unite_folders(_core)
if(NOT backend)
  get_target_property(nanobind_library _core LINK_LIBRARIES)
  list(FILTER nanobind_library INCLUDE REGEX "^nanobind")
  target_compile_options(${nanobind_library} PRIVATE -w)
  callsign_unite_folders(${nanobind_library})
endif()
target_include_directories(_core PRIVATE src)
target_link_libraries(_core PRIVATE callsign_api callsign_programs)
# Nothing of the core is exported, where it could meet another extension's symbols.
target_link_options(_core PRIVATE LINKER:--as-needed LINKER:--exclude-libs,ALL)
add_dependencies(_core callsign_command)

# The build tree holds the package as it is installed, so PYTHONPATH=build/PRESET/python serves.
set(package ${CMAKE_CURRENT_BINARY_DIR}/callsign)
set_target_properties(_core PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${package}
  INSTALL_RPATH_USE_LINK_PATH ON)
file(MAKE_DIRECTORY ${package}/_site)
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     *.py callsign/*.py callsign/_site/*.py)
foreach(file IN LISTS files)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${CMAKE_CURRENT_BINARY_DIR}/${file} SYMBOLIC)
endforeach()

install(TARGETS _core DESTINATION callsign COMPONENT wheel EXCLUDE_FROM_ALL)
install(TARGETS callsign_command DESTINATION callsign/bin COMPONENT wheel EXCLUDE_FROM_ALL)
install(FILES _callsign_command.py DESTINATION . COMPONENT wheel EXCLUDE_FROM_ALL)
