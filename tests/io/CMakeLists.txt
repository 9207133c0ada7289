find_package(ZLIB REQUIRED)

hotloop_test_program(hotloop-io-tests
  download_test.cpp files.cpp idx_test.cpp loopback_server.cpp mnist_test.cpp rounds_test.cpp sha256_test.cpp)
target_link_libraries(hotloop-io-tests PRIVATE hotloop_io_headers ZLIB::ZLIB)
target_compile_definitions(hotloop-io-tests PRIVATE HOTLOOP_SHARED_DATA="${PROJECT_SOURCE_DIR}/../shared/data")

if(HOTLOOP_PROGRAMS)
  find_package(nlohmann_json REQUIRED)
  target_sources(hotloop-io-tests PRIVATE mnist_example_test.cpp)
  target_link_libraries(hotloop-io-tests PRIVATE nlohmann_json::nlohmann_json)
  add_dependencies(hotloop-io-tests mnist)

  add_test(NAME example.mnist COMMAND mnist --data ${PROJECT_SOURCE_DIR}/data/mnist-sample --epochs 1)
  add_test(NAME example.tensor_tour COMMAND tensor_tour)
endif()
