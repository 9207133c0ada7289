find_package(GTest REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
include(GoogleTest)

file(GLOB test_sources CONFIGURE_DEPENDS *_test.cpp)
hotloop_program(hotloop-table-tests ${test_sources} contents.cpp)
target_link_libraries(hotloop-table-tests PRIVATE
  hotloop_test_support GTest::gmock GTest::gtest_main nlohmann_json::nlohmann_json ZLIB::ZLIB)
target_compile_definitions(hotloop-table-tests PRIVATE HOTLOOP_SHARED_DATA="${PROJECT_SOURCE_DIR}/../shared/data")
target_compile_options(hotloop-table-tests PRIVATE -O0)
set_target_properties(hotloop-table-tests PROPERTIES UNITY_BUILD ON)
gtest_discover_tests(hotloop-table-tests DISCOVERY_MODE PRE_TEST)

# The fuzzer has its own sanitized copy of the parsers, and takes the rest from the library.
set(io ${PROJECT_SOURCE_DIR}/src/io)
file(GLOB parsers CONFIGURE_DEPENDS ${io}/table/*.cpp)
hotloop_program(hotloop-fuzz fuzz.cpp contents.cpp ${parsers} ${io}/file.cpp ${io}/idx.cpp)
target_link_libraries(hotloop-fuzz PRIVATE hotloop_io_headers nlohmann_json::nlohmann_json ZLIB::ZLIB)
set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
target_compile_options(hotloop-fuzz PRIVATE -O0 -g1 -D_GLIBCXX_ASSERTIONS ${sanitizers})
target_link_options(hotloop-fuzz PRIVATE ${sanitizers})
set_target_properties(hotloop-fuzz PROPERTIES EXCLUDE_FROM_ALL ON UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
