# Finds the libraries that this configuration needs, and names all the missing ones at once.
# Each is headers alone, linked statically or loaded at first use, so a program needs only zlib to start.

set(hotloop_missing "")   # Debian's packages.
set(hotloop_archives "")  # The static libraries, which are installed with hotloop.

# Notes a package as missing if the variable `result` is false, or else adds its licence to what is installed.
function(hotloop_account_for package result)
  if(NOT ${result})
    set(hotloop_missing ${hotloop_missing} ${package} PARENT_SCOPE)
  elseif(EXISTS /usr/share/doc/${package}/copyright)
    configure_file(/usr/share/doc/${package}/copyright ${PROJECT_BINARY_DIR}/share/hotloop/licenses/${package} COPYONLY)
  elseif(HOTLOOP_REDISTRIBUTABLE)
    message(WARNING "hotloop: add the licence of ${package} to share/hotloop/licenses before passing this build on")
  endif()
endfunction()

# hotloop_find_package(NAME PACKAGE [argument...]): a library that CMake knows.
macro(hotloop_find_package name package)
  find_package(${name} QUIET ${ARGN})
  hotloop_account_for(${package} ${name}_FOUND)
endmacro()

# hotloop_find_library(NAME PACKAGE HEADER [STATIC]): any other, as the target hotloop_NAME.
function(hotloop_find_library name package header)
  string(TOUPPER ${name} prefix)
  find_path(${prefix}_INCLUDE_DIR ${header})
  set(found ${${prefix}_INCLUDE_DIR})
  add_library(hotloop_${name} INTERFACE)
  target_include_directories(hotloop_${name} SYSTEM INTERFACE ${${prefix}_INCLUDE_DIR})
  if(found AND "STATIC" IN_LIST ARGN)
    find_library(${prefix}_LIBRARY NAMES lib${name}.a ${name})
    set(found ${${prefix}_LIBRARY})
    target_link_libraries(hotloop_${name} INTERFACE ${found})
    list(APPEND hotloop_archives ${found})
  endif()
  hotloop_account_for(${package} found)
  return(PROPAGATE hotloop_missing hotloop_archives)
endfunction()

find_package(Threads REQUIRED)
hotloop_find_package(Eigen3 libeigen3-dev NO_MODULE)
hotloop_find_package(ZLIB zlib1g-dev)
hotloop_find_package(nlohmann_json nlohmann-json3-dev)
hotloop_find_library(protozero libprotozero-dev protozero/pbf_writer.hpp)

if(HOTLOOP_TABULAR)
  hotloop_find_library(fast_float libfast-float-dev fast_float/fast_float.h)
  hotloop_find_library(utf8proc libutf8proc-dev utf8proc.h STATIC)
endif()

if(HOTLOOP_PROGRAMS OR HOTLOOP_PYTHON)
  hotloop_find_package(CLI11 libcli11-dev)
endif()

if(hotloop_missing)
  list(JOIN hotloop_missing " " hotloop_missing)
  message(FATAL_ERROR "hotloop needs more libraries. On Debian and Ubuntu:\n  sudo apt-get install ${hotloop_missing}")
endif()

# What follows is loaded at first use. A build without its headers lacks one feature, and says so when asked for it.
function(hotloop_go_without feature packages)
  set(level STATUS)
  if(HOTLOOP_REDISTRIBUTABLE)
    set(level WARNING)
  endif()
  message(${level} "hotloop: building without ${feature}. On Debian and Ubuntu, that needs ${packages}.")
endfunction()

# Version 4 has another interface.
function(hotloop_is_nettle_3 result folder)
  file(STRINGS ${folder}/nettle/version.h line REGEX "NETTLE_VERSION_MAJOR 3$")
  if(NOT line)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

find_path(CURL_INCLUDE_DIR curl/curl.h)
find_path(NETTLE_INCLUDE_DIR nettle/version.h VALIDATOR hotloop_is_nettle_3)
if(CURL_INCLUDE_DIR AND NETTLE_INCLUDE_DIR)
  set(hotloop_downloads ON)
else()
  set(hotloop_downloads OFF)
  hotloop_go_without("the download of MNIST" "libcurl4-openssl-dev and nettle-dev")
endif()

if(HOTLOOP_TABULAR AND (HOTLOOP_PROGRAMS OR HOTLOOP_PYTHON))
  add_library(hotloop_mpi_headers INTERFACE)
  find_package(MPI QUIET COMPONENTS CXX)
  if(MPI_CXX_FOUND)
    target_include_directories(hotloop_mpi_headers SYSTEM INTERFACE ${MPI_CXX_INCLUDE_DIRS})
  else()
    hotloop_go_without("sweeps under mpirun" libopenmpi-dev)
  endif()
endif()
