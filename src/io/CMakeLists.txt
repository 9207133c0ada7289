find_package(ZLIB REQUIRED)

hotloop_level(io BELOW train
  SOURCES download.cpp file.cpp http.cpp idx.cpp mnist.cpp mnist_folder.cpp sha256.cpp
  LIBRARIES ZLIB::ZLIB Threads::Threads)

# Programs look for the sample at bin/../share/hotloop/.
file(GLOB sample RELATIVE ${PROJECT_SOURCE_DIR}/data ${PROJECT_SOURCE_DIR}/data/mnist-sample/*.gz)
foreach(name IN LISTS sample ITEMS README.md)
  configure_file(${PROJECT_SOURCE_DIR}/data/${name} ${PROJECT_BINARY_DIR}/share/hotloop/${name} COPYONLY)
endforeach()

find_package(nlohmann_json REQUIRED)
file(GLOB model_sources CONFIGURE_DEPENDS model/*.cpp)
target_sources(hotloop_io PRIVATE ${model_sources})
target_link_libraries(hotloop_io PRIVATE nlohmann_json::nlohmann_json)
