callsign_add_part(runtime
  ON schemas
  USES Iconv::Iconv Boost::boost nlohmann_json::nlohmann_json PkgConfig::sodium PkgConfig::zip PkgConfig::zmq
       PkgConfig::xxhash Threads::Threads
  UNITS src+directory+files+os+text transport+wire
  SOURCES
    src/directory/cluster_directory.cpp
    src/directory/launch_report.cpp
    src/directory/pool_files.cpp
    src/files/checkpoint.cpp
    src/files/depth.cpp
    src/files/folder.cpp
    src/files/folder_checkpoint.cpp
    src/files/load.cpp
    src/files/npy.cpp
    src/files/npz.cpp
    src/files/npz_write.cpp
    src/files/safetensors.cpp
    src/files/save.cpp
    src/files/structure.cpp
    src/files/tree_read.cpp
    src/files/tree_write.cpp
    src/os/allotment.cpp
    src/os/background.cpp
    src/os/descriptor.cpp
    src/os/draft_file.cpp
    src/os/file.cpp
    src/os/host.cpp
    src/os/memory.cpp
    src/os/process.cpp
    src/os/process_table.cpp
    src/os/tcp.cpp
    src/release.cpp
    src/resources.cpp
    src/tally.cpp
    src/text/cell.cpp
    src/text/comments.cpp
    src/text/digest.cpp
    src/text/encoding.cpp
    src/text/json.cpp
    src/text/utf8.cpp
    src/text/wording.cpp
    src/text/words.cpp
    src/transport/address.cpp
    src/transport/client.cpp
    src/transport/cluster_key.cpp
    src/transport/event_loop.cpp
    src/transport/handshakes.cpp
    src/transport/interfaces.cpp
    src/transport/local_socket.cpp
    src/transport/sockets.cpp
    src/waits.cpp
    src/wire/channel.cpp
    src/wire/flat_value.cpp
    src/wire/frame_codec.cpp
    src/wire/messages.cpp
    src/wire/payload.cpp
    src/wire/segment_pool.cpp
    src/wire/value_codec.cpp)
target_include_directories(callsign_runtime PRIVATE ${CALLSIGN_CPPZMQ_DIR})
set_source_files_properties(src/release.cpp PROPERTIES
  COMPILE_DEFINITIONS CALLSIGN_VERSION="${PROJECT_VERSION}")
