callsign_add_module(bench_functions functions.cpp)

add_executable(bench_calls calls.cpp echo.cpp)
target_include_directories(bench_calls PRIVATE ${CALLSIGN_CPPZMQ_DIR})
target_link_libraries(bench_calls PRIVATE callsign_driver PkgConfig::zmq)
target_compile_definitions(bench_calls PRIVATE BENCH_MODULE="$<TARGET_FILE:bench_functions>")
add_dependencies(bench_calls bench_functions callsign_command)

add_executable(bench_files files.cpp)
target_link_libraries(bench_files PRIVATE callsign_runtime)

add_executable(bench_kernels kernels.cpp)
target_link_libraries(bench_kernels PRIVATE callsign_worker)
add_dependencies(bench_kernels callsign_command)
