# callsign_add_module(NAME SOURCES...)
#
# Builds NAME.so, a module that `callsign worker --module` loads. It links no Callsign library, and
# exports only its entry point.
function(callsign_add_module name)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE callsign::headers)
  set_target_properties(${name} PROPERTIES
    PREFIX ""
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON)
  # Unique symbols would make two modules share the statics of one template.
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-gnu-unique>)
  # clang would take the mask that a comparison of Lanes gives for floats.
  target_compile_options(${name} PRIVATE
    $<$<COMPILE_LANG_AND_ID:CXX,Clang>:-flax-vector-conversions=integer>)
endfunction()
