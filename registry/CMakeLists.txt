callsign_add_part(registry
  ON runtime
  USES ${CMAKE_DL_LIBS}
  UNITS modules+signature)
