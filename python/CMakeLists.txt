# The Python package. `hotloop-python` lays it out in the build folder's python/, to be used in place, and the
# install component `python` holds what a wheel adds to python/hotloop.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/hotloop)
file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(hotloop-python NB_SUPPRESS_WARNINGS NB_DOMAIN hotloop ${sources})
set_target_properties(hotloop-python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
target_link_libraries(hotloop-python PRIVATE hotloop::hotloop)
target_compile_definitions(hotloop-python PRIVATE HOTLOOP_VERSION="${PROJECT_VERSION}")
# Our copies of the CUDA runtime and of Eigen must not meet those of PyTorch or JAX.
target_link_options(hotloop-python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(hotloop-python PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
hotloop_warnings(hotloop-python)
add_dependencies(hotloop-python hotloop-cli)

file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/hotloop hotloop/*.py* hotloop/py.typed)
foreach(name IN LISTS modules)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/hotloop/${name} ${package}/${name} SYMBOLIC)
endforeach()
foreach(folder IN ITEMS bin share)
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/${folder} ${package}/${folder} SYMBOLIC)
endforeach()

install(TARGETS hotloop-python DESTINATION hotloop COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS hotloop-cli DESTINATION hotloop/bin COMPONENT python EXCLUDE_FROM_ALL)
file(GLOB licence ${nanobind_ROOT}/../../nanobind-*.dist-info/licenses/LICENSE)
install(FILES ${licence} DESTINATION hotloop/share/hotloop/licenses RENAME nanobind COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY ${PROJECT_BINARY_DIR}/share DESTINATION hotloop COMPONENT python EXCLUDE_FROM_ALL)
