callsign_add_part(driver
  ON registry
  USES yaml-cpp::yaml-cpp Threads::Threads ${CMAKE_DL_LIBS}
  SOURCES
    src/cluster/callback_thread.cpp
    src/cluster/cluster.cpp
    src/cluster/connections.cpp
    src/cluster/core.cpp
    src/cluster/future.cpp
    src/launch/local_workers.cpp
    src/launch/stop_cluster.cpp
    src/rows/delimited.cpp
    src/rows/numbers.cpp
    src/rows/rows.cpp
    src/rows/table.cpp
    src/scheduler/roster.cpp
    src/scheduler/scheduler.cpp
    src/scheduler/scheduler_placing.cpp
    src/sweep/grid.cpp
    src/sweep/sweep.cpp
    src/sweep/sweep_file.cpp
    src/sweep/yaml_tree.cpp)
