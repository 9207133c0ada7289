find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)

file(GLOB test_sources CONFIGURE_DEPENDS *_test.cpp)
hotloop_test_program(hotloop-table-tests ${test_sources} contents.cpp)
target_link_libraries(hotloop-table-tests PRIVATE nlohmann_json::nlohmann_json ZLIB::ZLIB)
target_compile_definitions(hotloop-table-tests PRIVATE HOTLOOP_SHARED_DATA="${PROJECT_SOURCE_DIR}/../shared/data")

# The fuzzer has its own sanitized copy of the parsers, and takes the rest from the library.
set(io ${PROJECT_SOURCE_DIR}/src/io)
file(GLOB parsers CONFIGURE_DEPENDS ${io}/table/*.cpp)
file(GLOB model_parsers CONFIGURE_DEPENDS ${io}/model/*.cpp ${io}/table_model/*_file.cpp)
list(APPEND model_parsers ${PROJECT_SOURCE_DIR}/src/layers/registry.cpp)
hotloop_program(hotloop-fuzz
  fuzz.cpp fuzz_models.cpp contents.cpp ${parsers} ${model_parsers} ${io}/file.cpp ${io}/idx.cpp)
target_compile_definitions(hotloop-fuzz PRIVATE HOTLOOP_FIXTURES="${PROJECT_SOURCE_DIR}/tests/files/fixtures")
target_link_libraries(hotloop-fuzz PRIVATE hotloop_io_headers nlohmann_json::nlohmann_json ZLIB::ZLIB)
set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
target_compile_options(hotloop-fuzz PRIVATE -O0 -g1 -D_GLIBCXX_ASSERTIONS ${sanitizers})
# The library has each folder in one object, parsers included. The linker keeps the first copy: the sanitized one.
target_link_options(hotloop-fuzz PRIVATE ${sanitizers} LINKER:--allow-multiple-definition)
set_target_properties(hotloop-fuzz PROPERTIES EXCLUDE_FROM_ALL ON UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(fuzz.cpp ${parsers} ${io}/file.cpp ${io}/idx.cpp PROPERTIES UNITY_GROUP tables)
set_source_files_properties(fuzz_models.cpp ${model_parsers} PROPERTIES UNITY_GROUP models)
