set(from_runtime convert dtype error native_type tensor value view)
set(from_registry abi bridge kernel lanes matmul module passes task value_bridge)
list(TRANSFORM from_runtime REPLACE ".+" "${PROJECT_SOURCE_DIR}/runtime/include/callsign/\\0.hpp")
list(TRANSFORM from_registry REPLACE ".+" "${PROJECT_SOURCE_DIR}/registry/include/callsign/\\0.hpp")
set(sitecustomize ${PROJECT_SOURCE_DIR}/python/callsign/_site/sitecustomize.py)
set(embed ${PROJECT_SOURCE_DIR}/cmake/EmbedHeaders.cmake)
add_custom_command(
  OUTPUT embedded_headers.cpp
  COMMAND ${CMAKE_COMMAND} "-DHEADERS=${from_runtime};${from_registry}"
          -DSITECUSTOMIZE=${sitecustomize} -DOUTPUT=embedded_headers.cpp -P ${embed}
  DEPENDS ${from_runtime} ${from_registry} ${sitecustomize} ${embed}
  VERBATIM)

callsign_add_part(worker
  ON registry
  USES TBB::tbb Threads::Threads
  UNITS src+executor+link+store jit+programs
  SOURCES
    ${CMAKE_CURRENT_BINARY_DIR}/embedded_headers.cpp
    src/executor/arenas.cpp
    src/executor/executor.cpp
    src/executor/native_functions.cpp
    src/executor/node_link.cpp
    src/executor/running_task.cpp
    src/jit/ahead.cpp
    src/jit/compile_flags.cpp
    src/jit/disk_cache.cpp
    src/jit/framework_caches.cpp
    src/jit/generate.cpp
    src/jit/kernels.cpp
    src/jit/libraries.cpp
    src/jit/library_copies.cpp
    src/jit/module_compiler.cpp
    src/jit/shared_libraries.cpp
    src/jit/snapshot.cpp
    src/jit/specialiser.cpp
    src/jit/toolchain.cpp
    src/launcher.cpp
    src/link/ring.cpp
    src/link/setup.cpp
    src/link/stored_inputs.cpp
    src/node/builds.cpp
    src/node/dispatcher.cpp
    src/node/dispatcher_actors.cpp
    src/node/dispatcher_images.cpp
    src/node/dispatcher_placing.cpp
    src/node/dispatcher_survey.cpp
    src/node/environment.cpp
    src/node/executor_process.cpp
    src/node/health.cpp
    src/node/ledger.cpp
    src/node/lifetime.cpp
    src/node/log.cpp
    src/node/node.cpp
    src/node/observers.cpp
    src/node/output_pipe.cpp
    src/node/sessions.cpp
    src/node/sources.cpp
    src/node/watched_files.cpp
    src/programs/checkpoint_directory.cpp
    src/programs/folder_events.cpp
    src/programs/folder_sender.cpp
    src/programs/kept_python.cpp
    src/programs/metric_lines.cpp
    src/programs/open_files.cpp
    src/programs/program.cpp
    src/programs/program_files.cpp
    src/programs/program_functions.cpp
    src/programs/program_run.cpp
    src/programs/python_files.cpp
    src/programs/readings.cpp
    src/programs/save_pattern.cpp
    src/programs/save_watcher.cpp
    src/programs/termination.cpp
    src/store/peers.cpp
    src/store/spill_pack.cpp
    src/store/spiller.cpp
    src/store/store.cpp
    src/worker.cpp)
