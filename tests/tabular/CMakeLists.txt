file(GLOB test_sources CONFIGURE_DEPENDS */*.cpp)
hotloop_test_program(hotloop-tabular-tests ${test_sources})
target_link_libraries(hotloop-tabular-tests PRIVATE hotloop_tabular_headers)

# The fuzzer has its own sanitized copy of the parsers, and takes the rest from the library.
set(formats ${PROJECT_SOURCE_DIR}/src/formats)
set(tabular ${PROJECT_SOURCE_DIR}/src/tabular)
file(GLOB parsers CONFIGURE_DEPENDS ${tabular}/encode/*.cpp ${tabular}/read/*.cpp)
file(GLOB model_parsers CONFIGURE_DEPENDS ${formats}/model/*.cpp ${tabular}/model/*_file.cpp)
list(APPEND model_parsers ${PROJECT_SOURCE_DIR}/src/layers/registry.cpp)
hotloop_program(hotloop-fuzz
  fuzz.cpp fuzz_models.cpp read/contents.cpp ${parsers} ${model_parsers} ${formats}/file.cpp ${formats}/idx.cpp)
target_compile_definitions(hotloop-fuzz PRIVATE HOTLOOP_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
target_link_libraries(hotloop-fuzz PRIVATE hotloop_tabular_headers hotloop_fast_float hotloop_utf8proc)
set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
target_compile_options(hotloop-fuzz PRIVATE -O0 -g1 -D_GLIBCXX_ASSERTIONS ${sanitizers})
# The library has each folder in one object, parsers included. The linker keeps the first copy: the sanitized one.
target_link_options(hotloop-fuzz PRIVATE ${sanitizers} LINKER:--allow-multiple-definition)
set_target_properties(hotloop-fuzz PROPERTIES EXCLUDE_FROM_ALL ON UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(fuzz.cpp ${parsers} ${formats}/file.cpp ${formats}/idx.cpp PROPERTIES UNITY_GROUP tables)
set_source_files_properties(fuzz_models.cpp ${model_parsers} PROPERTIES UNITY_GROUP models)
