callsign_add_module(bench_functions calls/functions.cpp)

add_executable(bench_driver calls/driver.cpp)
target_link_libraries(bench_driver PRIVATE callsign_api)
target_compile_definitions(bench_driver PRIVATE BENCH_MODULE="$<TARGET_FILE:bench_functions>")
add_dependencies(bench_driver bench_functions callsign_command)

add_executable(bench_echo calls/echo.cpp)
target_include_directories(bench_echo PRIVATE ${CALLSIGN_CPPZMQ_DIR})
target_link_libraries(bench_echo PRIVATE callsign_runtime PkgConfig::zmq)

add_executable(bench_simulated calls/simulated.cpp)
target_link_libraries(bench_simulated PRIVATE simulation)

add_executable(bench_files files.cpp)
target_link_libraries(bench_files PRIVATE callsign_runtime)

add_executable(bench_kernels kernels.cpp)
target_link_libraries(bench_kernels PRIVATE callsign_executor)
add_dependencies(bench_kernels callsign_command)
