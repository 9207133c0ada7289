file(GLOB test_sources CONFIGURE_DEPENDS */*.cpp)
hotloop_test_program(hotloop-tabular-tests ${test_sources})
target_link_libraries(hotloop-tabular-tests PRIVATE hotloop_tabular_headers)
