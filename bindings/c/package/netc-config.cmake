# Defines the targets netc::netc, which is the shared library, and netc::static.
if(TARGET netc::netc)
  return()
endif()
include(CMakeFindDependencyMacro)
find_dependency(Threads)
get_filename_component(_netc_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(netc::netc SHARED IMPORTED)
set_target_properties(netc::netc PROPERTIES
  IMPORTED_LOCATION "${_netc_prefix}/lib/libnetc${CMAKE_SHARED_LIBRARY_SUFFIX}"
  INTERFACE_INCLUDE_DIRECTORIES "${_netc_prefix}/include")

add_library(netc::static STATIC IMPORTED)
set_target_properties(netc::static PROPERTIES
  IMPORTED_LOCATION "${_netc_prefix}/lib/libnetc.a"
  INTERFACE_INCLUDE_DIRECTORIES "${_netc_prefix}/include"
  INTERFACE_LINK_LIBRARIES "Threads::Threads;${CMAKE_DL_LIBS};m")
unset(_netc_prefix)
