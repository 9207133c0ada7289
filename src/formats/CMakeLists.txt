find_package(ZLIB REQUIRED)
find_package(nlohmann_json REQUIRED)
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h)
find_library(UTF8PROC_LIBRARY NAMES libutf8proc.a utf8proc)  # Linked statically, it need not be installed with hotloop.
if(NOT UTF8PROC_INCLUDE_DIR OR NOT UTF8PROC_LIBRARY)
  message(FATAL_ERROR "hotloop needs utf8proc: on Debian and Ubuntu, libutf8proc-dev")
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
hotloop_level(formats BELOW train SOURCES ${sources} LIBRARIES ZLIB::ZLIB Threads::Threads ${UTF8PROC_LIBRARY})
target_include_directories(hotloop_formats SYSTEM PRIVATE ${UTF8PROC_INCLUDE_DIR})
target_link_libraries(hotloop_formats_headers INTERFACE nlohmann_json::nlohmann_json ZLIB::ZLIB)

file(GLOB model_sources CONFIGURE_DEPENDS export/*.cpp model/*.cpp)
hotloop_objects(hotloop_formats_models ${model_sources})
target_link_libraries(hotloop_formats_models PRIVATE hotloop_formats_headers)
# These handle text and JSON, and leave the long loops to others. Optimizing them more only slows the build.
target_compile_options(hotloop_formats_models PRIVATE $<$<CONFIG:Release>:-O1>)

# Programs look for the sample at bin/../share/hotloop/.
file(GLOB sample RELATIVE ${PROJECT_SOURCE_DIR}/data ${PROJECT_SOURCE_DIR}/data/mnist-sample/*.gz)
foreach(name IN LISTS sample ITEMS README.md)
  configure_file(${PROJECT_SOURCE_DIR}/data/${name} ${PROJECT_BINARY_DIR}/share/hotloop/${name} COPYONLY)
endforeach()
