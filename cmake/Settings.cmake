# How every target of this project is compiled.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# The library finds the command at ../bin, in the build tree as in an installed one.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

find_program(CALLSIGN_CCACHE ccache)
if(CALLSIGN_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With paths relative to the checkout, every checkout shares one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      "${CMAKE_COMMAND}" -E env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}" CCACHE_NOHASHDIR=1
      "${CALLSIGN_CCACHE}")
endif()

# Before fmt 11, its quick core.h has fmt::format unasked.
add_compile_definitions(FMT_DEPRECATED_HEAVY_CORE)

add_compile_options(-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wno-missing-field-initializers
                    -fno-semantic-interposition)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # g++ 12 gives these falsely for std::string, std::variant and std::optional when it optimises.
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)
  if(CALLSIGN_UNITY)
    # This warning is for headers, and g++ takes each source of a unit for one.
    add_compile_options(-Wno-subobject-linkage)
    # A unit uses up the usual allowance for inlining, which then stops even for a shared_ptr.
    add_compile_options($<$<CONFIG:Release>:--param=inline-unit-growth=100>)
  endif()
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CALLSIGN_SANITIZE MATCHES thread)
  # Asio uses fences, which ThreadSanitizer ignores. Nothing of ours relies on one.
  add_compile_options(-Wno-tsan)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CALLSIGN_SANITIZE MATCHES address)
  # The same checks as calls rather than inline, which compiles in two thirds of the time.
  add_compile_options(--param=asan-instrumentation-with-call-threshold=0)
endif()
if(CALLSIGN_WERROR)
  add_compile_options(-Werror)
endif()

if(CALLSIGN_SANITIZE)
  add_compile_options(-fsanitize=${CALLSIGN_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${CALLSIGN_SANITIZE})
endif()
