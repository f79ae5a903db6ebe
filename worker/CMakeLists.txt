set(from_runtime arguments call_options column convert dtype error native_type table tensor value view)
set(from_registry abi bridge cuda cuda_call kernel lanes matmul module nested operations passes task
                  value_bridge)
list(TRANSFORM from_runtime REPLACE ".+" "${PROJECT_SOURCE_DIR}/runtime/include/callsign/\\0.hpp")
list(TRANSFORM from_registry REPLACE ".+" "${PROJECT_SOURCE_DIR}/registry/include/callsign/\\0.hpp")
set(site_files sitecustomize wandb_bridge)
list(TRANSFORM site_files REPLACE ".+" "${PROJECT_SOURCE_DIR}/python/callsign/_site/\\0.py")
set(embed ${PROJECT_SOURCE_DIR}/cmake/EmbedHeaders.cmake)
add_custom_command(
  OUTPUT embedded_headers.cpp
  COMMAND ${CMAKE_COMMAND} "-DHEADERS=${from_runtime};${from_registry}"
          "-DSITE_FILES=${site_files}" -DOUTPUT=embedded_headers.cpp -P ${embed}
  DEPENDS ${from_runtime} ${from_registry} ${site_files} ${embed}
  VERBATIM)

callsign_add_part(link IN link ON registry USES Threads::Threads)
callsign_add_part(store IN store ON link)
callsign_add_part(jit IN jit ON link)
callsign_add_part(executor IN executor ON jit USES TBB::tbb)
callsign_add_part(programs IN programs ON executor)
callsign_add_part(dispatch IN dispatch ON store)
callsign_add_part(node IN node ON dispatch programs)
target_sources(callsign_jit PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded_headers.cpp)
