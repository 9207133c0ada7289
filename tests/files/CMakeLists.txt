find_package(nlohmann_json REQUIRED)

file(GLOB file_tests CONFIGURE_DEPENDS *.cpp)
hotloop_test_program(hotloop-file-tests ${file_tests})
target_link_libraries(hotloop-file-tests PRIVATE hotloop_io_headers nlohmann_json::nlohmann_json)
target_compile_definitions(hotloop-file-tests PRIVATE
  HOTLOOP_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures" HOTLOOP_SHARED_DATA="${PROJECT_SOURCE_DIR}/../shared/data")
