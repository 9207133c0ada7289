# The fuzzer. The levels that parse files are sanitized in the library itself, so use a build folder of its own.
set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
target_link_options(hotloop INTERFACE ${sanitizers})

hotloop_program(hotloop-fuzz tests/tabular/fuzz.cpp tests/tabular/fuzz_models.cpp tests/tabular/read/contents.cpp)
target_compile_definitions(hotloop-fuzz PRIVATE HOTLOOP_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
target_link_libraries(hotloop-fuzz PRIVATE hotloop_tabular_headers)

foreach(target IN ITEMS
    hotloop-fuzz hotloop_layers hotloop_formats hotloop_formats_models hotloop_tabular hotloop_tabular_models)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-O0;-g1;-D_GLIBCXX_ASSERTIONS;${sanitizers}>")
endforeach()
