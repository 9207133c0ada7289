file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(hotloop_downloads)
  list(FILTER sources EXCLUDE REGEX "/download_absent\\.cpp$")
else()
  list(FILTER sources EXCLUDE REGEX "/(download|http|sha256)\\.cpp$")
endif()
hotloop_level(formats BELOW train SOURCES ${sources} LIBRARIES ZLIB::ZLIB Threads::Threads)
if(hotloop_downloads)
  target_include_directories(hotloop_formats SYSTEM PRIVATE ${CURL_INCLUDE_DIR} ${NETTLE_INCLUDE_DIR})
endif()
target_link_libraries(hotloop_formats_headers INTERFACE nlohmann_json::nlohmann_json ZLIB::ZLIB)

file(GLOB model_sources CONFIGURE_DEPENDS export/*.cpp model/*.cpp)
hotloop_objects(hotloop_formats_models ${model_sources})
target_link_libraries(hotloop_formats_models PRIVATE hotloop_formats_headers hotloop_protozero)
# These handle text and JSON, and leave the long loops to others. Optimizing them more only slows the build.
target_compile_options(hotloop_formats_models PRIVATE $<$<CONFIG:Release>:-O1>)

# Programs look for the sample at bin/../share/hotloop/.
file(GLOB sample RELATIVE ${PROJECT_SOURCE_DIR}/data ${PROJECT_SOURCE_DIR}/data/mnist-sample/*.gz)
foreach(name IN LISTS sample ITEMS README.md)
  configure_file(${PROJECT_SOURCE_DIR}/data/${name} ${PROJECT_BINARY_DIR}/share/hotloop/${name} COPYONLY)
endforeach()
