find_package(ZLIB REQUIRED)
find_package(nlohmann_json REQUIRED)
find_path(FAST_FLOAT_INCLUDE_DIR fast_float/fast_float.h)
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h)
find_library(UTF8PROC_LIBRARY NAMES libutf8proc.a utf8proc)  # Linked statically, it need not be installed with hotloop.
if(NOT FAST_FLOAT_INCLUDE_DIR OR NOT UTF8PROC_INCLUDE_DIR OR NOT UTF8PROC_LIBRARY)
  message(FATAL_ERROR "hotloop needs fast_float and utf8proc: on Debian and Ubuntu, libfast-float-dev and libutf8proc-dev")
endif()

file(GLOB table_sources CONFIGURE_DEPENDS table/*.cpp)
hotloop_level(io BELOW train
  SOURCES download.cpp file.cpp http.cpp idx.cpp mnist.cpp mnist_folder.cpp sha256.cpp ${table_sources}
  LIBRARIES ZLIB::ZLIB Threads::Threads ${UTF8PROC_LIBRARY})
target_include_directories(hotloop_io_headers SYSTEM INTERFACE ${FAST_FLOAT_INCLUDE_DIR} ${UTF8PROC_INCLUDE_DIR})
target_link_libraries(hotloop_io PRIVATE nlohmann_json::nlohmann_json)
# Position-independent code would otherwise not inline the functions that run for every cell.
target_compile_options(hotloop_io PRIVATE -fno-semantic-interposition)

# Programs look for the sample at bin/../share/hotloop/.
file(GLOB sample RELATIVE ${PROJECT_SOURCE_DIR}/data ${PROJECT_SOURCE_DIR}/data/mnist-sample/*.gz)
foreach(name IN LISTS sample ITEMS README.md)
  configure_file(${PROJECT_SOURCE_DIR}/data/${name} ${PROJECT_BINARY_DIR}/share/hotloop/${name} COPYONLY)
endforeach()

file(GLOB model_sources CONFIGURE_DEPENDS export/*.cpp model/*.cpp sweep/*.cpp table_model/*.cpp)
hotloop_objects(hotloop_io_models ${model_sources})
target_link_libraries(hotloop_io_models PRIVATE hotloop_io_headers nlohmann_json::nlohmann_json ZLIB::ZLIB)
# These handle text and JSON, and leave the long loops to others. Optimizing them more only slows the build.
target_compile_options(hotloop_io_models PRIVATE $<$<CONFIG:Release>:-O1>)
