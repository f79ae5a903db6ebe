callsign_add_part(registry
  ON runtime
  USES ${CMAKE_DL_LIBS}
  UNITS modules+signature
  SOURCES
    src/modules/array_pool.cpp
    src/modules/blas.cpp
    src/modules/function_table.cpp
    src/modules/module_host.cpp
    src/signature/catalog.cpp
    src/signature/check.cpp
    src/signature/constants.cpp
    src/signature/from_text.cpp
    src/signature/native_check.cpp
    src/signature/parse.cpp
    src/signature/print.cpp
    src/signature/resolve.cpp)
