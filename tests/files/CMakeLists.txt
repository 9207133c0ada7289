find_package(nlohmann_json REQUIRED)

file(GLOB file_tests CONFIGURE_DEPENDS *.cpp)
hotloop_program(hotloop-file-tests ${file_tests})
target_link_libraries(hotloop-file-tests PRIVATE
  hotloop_io_headers hotloop_test_support GTest::gtest_main nlohmann_json::nlohmann_json)
target_compile_definitions(hotloop-file-tests PRIVATE
  HOTLOOP_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures" HOTLOOP_SHARED_DATA="${PROJECT_SOURCE_DIR}/../shared/data")
target_compile_options(hotloop-file-tests PRIVATE -O0)
gtest_discover_tests(hotloop-file-tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
