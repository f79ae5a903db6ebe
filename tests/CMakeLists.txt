find_package(doctest REQUIRED)
find_package(rapidcheck REQUIRED)

callsign_add_module(probe modules/probe.cpp)
callsign_add_module(nested modules/nested.cpp)

if(NOT CALLSIGN_SANITIZE)
  add_library(faults MODULE support/faults.cpp)
  set_target_properties(faults PROPERTIES PREFIX "" CXX_VISIBILITY_PRESET default)
  target_link_libraries(faults PRIVATE ${CMAKE_DL_LIBS})
endif()

find_package(CUDAToolkit QUIET)
if(CUDAToolkit_FOUND AND NOT CALLSIGN_SANITIZE)
  add_library(stand_in_driver MODULE support/stand_in_driver.cpp)
  set_target_properties(stand_in_driver PROPERTIES
    OUTPUT_NAME cuda SUFFIX .so.1 CXX_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-in)
  target_include_directories(stand_in_driver SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endif()

add_library(test_support STATIC support/processes.cpp)
# Tests may include private headers too, by their paths from the top of the checkout.
target_include_directories(test_support PUBLIC . .. ../runtime/src ../registry/src)
target_link_libraries(test_support PUBLIC callsign_api callsign_node callsign_rows)
file(RELATIVE_PATH source_from_build ${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR})
target_compile_definitions(test_support PRIVATE SOURCE_FROM_BUILD="${source_from_build}")
add_dependencies(test_support nested probe callsign_command)

add_library(simulation STATIC
  simulation/driver.cpp simulation/network.cpp simulation/parent.cpp simulation/scenario.cpp
  simulation/shapes_scenario.cpp simulation/worker.cpp simulation/world.cpp)
callsign_unite_folders(simulation)
target_link_libraries(simulation PUBLIC test_support)
add_executable(simulate simulation/main.cpp)
target_link_libraries(simulate PRIVATE simulation)

add_executable(chaos chaos/hosts.cpp chaos/main.cpp)
callsign_unite_folders(chaos)
target_link_libraries(chaos PRIVATE test_support)

# libfuzzer.cpp is here too so that every build compiles and lints it.
add_library(fuzz_targets STATIC fuzz/targets.cpp fuzz/libfuzzer.cpp)
target_link_libraries(fuzz_targets PUBLIC test_support)
if(CALLSIGN_SANITIZE MATCHES fuzzer)
  add_executable(fuzz fuzz/libfuzzer.cpp)
  target_link_libraries(fuzz PRIVATE fuzz_targets -fsanitize=fuzzer)
endif()

# Only so that these get the same warnings and lint as the rest.
add_library(kernel_sources OBJECT
  ../examples/digits/mlp.cpp
  ../examples/kernels/activations.cpp
  ../examples/kernels/attention.cpp
  ../examples/kernels/mlp_step.cpp
  modules/arithmetic.cpp)
target_link_libraries(kernel_sources PRIVATE callsign::headers)
target_compile_options(kernel_sources PRIVATE -fopenmp-simd)

file(GLOB sources CONFIGURE_DEPENDS */*_test.cpp)
add_executable(callsign_tests support/main.cpp ${sources})
callsign_unite_folders(callsign_tests cli+files+fuzz+package
                       client+dispatch+schedule+study registry+runtime+simulation)
target_include_directories(callsign_tests PRIVATE ${CALLSIGN_CPPZMQ_DIR})
target_link_libraries(callsign_tests
  PRIVATE fuzz_targets simulation doctest::doctest rapidcheck PkgConfig::zmq)
target_compile_definitions(callsign_tests
  PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS DOCTEST_CONFIG_USE_STD_HEADERS)
# The tests' own code is quicker to run unoptimised than to optimise.
target_compile_options(callsign_tests PRIVATE -O0)
add_dependencies(callsign_tests callsign)

set(suites actors cache cli client dispatch driver executor_faults files jit jobs launch memory modules
           nested objects output package policy properties registry reload resources rings runtime schedule
           strangers study study_tables sweep threads toolchain worker_faults)
foreach(suite IN LISTS suites)
  add_test(NAME ${suite} COMMAND callsign_tests --test-suite=${suite})
endforeach()
# On one host, those connect by Unix socket.
foreach(suite actors driver nested objects threads worker_faults)
  add_test(NAME ${suite}_over_tcp
           COMMAND env CALLSIGN_TRANSPORT=tcp $<TARGET_FILE:callsign_tests> --test-suite=${suite})
endforeach()
set(huge_tensor "--test-case=*past 4 GiB*")
add_test(NAME huge_tensor_over_tcp
         COMMAND env CALLSIGN_TRANSPORT=tcp $<TARGET_FILE:callsign_tests> ${huge_tensor})
set_tests_properties(memory huge_tensor_over_tcp PROPERTIES RESOURCE_LOCK most_of_the_memory)

# doctest passes when its filter matches nothing.
get_directory_property(doctests TESTS)
set_tests_properties(${doctests} PROPERTIES
  FAIL_REGULAR_EXPRESSION "test cases: +0 "
  SKIP_REGULAR_EXPRESSION "SKIPPED.*assertions: +0 ")

# What CI runs under ThreadSanitizer: the driver's loop, its futures and the rings.
set_tests_properties(actors client driver driver_over_tcp nested objects rings runtime threads threads_over_tcp
                     PROPERTIES LABELS threads)

# So that a new suite runs even before it is listed.
list(JOIN suites "," listed)
add_test(NAME unlisted COMMAND callsign_tests --test-suite-exclude=${listed})

# Against the real NumPy and safetensors, in the environment that scripts/test makes.
add_test(NAME interoperation
         COMMAND ${Python_EXECUTABLE} -m pytest -q -rs -p no:cacheprovider
                 ${CMAKE_CURRENT_SOURCE_DIR}/files
         WORKING_DIRECTORY ${PROJECT_BINARY_DIR})

# The Python package, from the build tree. scripts/test --frameworks runs python/frameworks.
if(CALLSIGN_BUILD_PYTHON)
  file(GLOB files CONFIGURE_DEPENDS python/test_*.py)
  foreach(file IN LISTS files)
    cmake_path(GET file STEM name)
    string(REPLACE test_ python_ name ${name})
    add_test(NAME ${name} COMMAND ${Python_EXECUTABLE} -m pytest -q -rs -p no:cacheprovider ${file})
    set_tests_properties(${name} PROPERTIES
      ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;CALLSIGN_TEST_BUILD=${PROJECT_BINARY_DIR}"
      SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped[ ,]")
  endforeach()
endif()

# Not tests of speed: only that the benchmarks still run, and get right answers.
if(CALLSIGN_BUILD_PYTHON AND NOT CALLSIGN_SANITIZE)
  add_test(NAME bench_files_runs
           COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/bench/files.py
                   $<TARGET_FILE:bench_files> --quick)
  set(bench ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_SOURCE_DIR}/bench ${Python_EXECUTABLE})
  add_test(NAME bench_calls_runs
           COMMAND ${bench} ${PROJECT_SOURCE_DIR}/bench/calls/compare.py ${PROJECT_BINARY_DIR}/bin
                   --quick --peers ProcessPool)
  add_test(NAME bench_transfers_runs
           COMMAND ${CMAKE_COMMAND} -E env
                   PYTHONPATH=${PROJECT_SOURCE_DIR}/bench:${PROJECT_BINARY_DIR}/python
                   ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/bench/calls/transfers.py
                   ${PROJECT_BINARY_DIR}/bin --quick)
  add_test(NAME bench_scale_runs
           COMMAND ${bench} ${PROJECT_SOURCE_DIR}/bench/calls/scale.py ${PROJECT_BINARY_DIR}/bin
                   --quick)
  add_test(NAME bench_kernels_runs
           COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_BINARY_DIR}/python
                   ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/bench/kernels.py
                   ${PROJECT_BINARY_DIR}/bin --quick)
  add_test(NAME bench_shapes_runs
           COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_BINARY_DIR}/python
                   ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/bench/shapes.py --quick --alone)
  add_test(NAME bench_results_runs
           COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_BINARY_DIR}/python
                   ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/bench/results.py --quick)
  add_test(NAME bench_sweeps_runs
           COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_BINARY_DIR}/python
                   ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/bench/sweeps.py --quick)
  add_test(NAME bench_search_runs
           COMMAND ${CMAKE_COMMAND} -E env
                   PYTHONPATH=${PROJECT_SOURCE_DIR}/bench:${PROJECT_BINARY_DIR}/python
                   ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/bench/search/regret.py --quick --peers)
endif()

add_test(NAME simulation COMMAND simulate 500)
add_test(NAME chaos COMMAND chaos 10000)
add_test(NAME chaos_across_namespaces COMMAND chaos 10000 2 --namespaces)

# Only with `ctest --build-config Full`, as scripts/test --full runs it.
add_test(NAME full_simulation COMMAND simulate 100000 CONFIGURATIONS Full)
add_test(NAME full_chaos COMMAND chaos 100000 3 CONFIGURATIONS Full)
add_test(NAME full_chaos_across_namespaces COMMAND chaos 100000 4 --namespaces CONFIGURATIONS Full)
add_test(NAME full_properties CONFIGURATIONS Full
         COMMAND env "RC_PARAMS=seed=2 max_success=10000" $<TARGET_FILE:callsign_tests>
                 --test-suite=properties)
set_tests_properties(chaos_across_namespaces full_chaos_across_namespaces
                     PROPERTIES SKIP_RETURN_CODE 77)

get_property(all_tests DIRECTORY PROPERTY TESTS)
set_tests_properties(${all_tests} PROPERTIES TIMEOUT 900)
if(CALLSIGN_BUILD_PYTHON)
  # Without ccache it builds the whole project again, beside the other tests.
  set_tests_properties(python_install PROPERTIES TIMEOUT 2400)
endif()

if(CALLSIGN_SANITIZE)
  # Tests crash executors on purpose, and must see the real signal.
  set(crashes handle_segv=0:handle_abort=0:allocator_may_return_null=1)
  set_tests_properties(${all_tests} PROPERTIES ENVIRONMENT
    "ASAN_OPTIONS=${crashes};TSAN_OPTIONS=${crashes}:halt_on_error=1:atexit_sleep_ms=0:suppressions=${CMAKE_CURRENT_SOURCE_DIR}/support/tsan.supp")
endif()
