file(GLOB sources CONFIGURE_DEPENDS encode/*.cpp read/*.cpp)
hotloop_level(tabular BELOW formats SOURCES ${sources} LIBRARIES hotloop_fast_float hotloop_utf8proc)
# Position-independent code would otherwise not inline the functions that run for every cell.
target_compile_options(hotloop_tabular PRIVATE -fno-semantic-interposition)
# The encoder's loops inline the reader's accessors, so the two folders are compiled as one.
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP tables)

file(GLOB model_sources CONFIGURE_DEPENDS export/*.cpp model/*.cpp report/*.cpp search/*.cpp)
hotloop_objects(hotloop_tabular_models ${model_sources})
target_link_libraries(hotloop_tabular_models PRIVATE hotloop_tabular_headers)
# These handle text and JSON, and leave the long loops to others. Optimizing them more only slows the build.
target_compile_options(hotloop_tabular_models PRIVATE $<$<CONFIG:Release>:-O1>)
