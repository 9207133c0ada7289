if(HOTLOOP_CUDA)
  set(stub)
else()
  set(stub gpu_absent.cpp)
endif()

hotloop_level(tensor BELOW math
  SOURCES checks.cpp device.cpp dtype.cpp shared_library.cpp system.cpp tensor.cpp ${stub}
  CUDA_SOURCES census.cpp gpu_devices.cpp gpu_memory.cpp gpu_streams.cpp
  LIBRARIES Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(hotloop_tensor_headers INTERFACE HOTLOOP_CUDA=$<BOOL:${HOTLOOP_CUDA}>)

if(HOTLOOP_CUDA)
  string(REPLACE "native" "${CMAKE_CUDA_ARCHITECTURES_NATIVE}" architectures "${CMAKE_CUDA_ARCHITECTURES}")
  list(JOIN architectures "," architectures)
  target_compile_definitions(hotloop_tensor PRIVATE HOTLOOP_CUDA_ARCHITECTURES="${architectures}")
endif()
# It may quote a compiler, and a definition cannot carry every character.
string(REGEX REPLACE "[^-A-Za-z0-9 .,:/_=+()']" "" why "${HOTLOOP_WHY_NO_CUDA}")
target_compile_definitions(hotloop_tensor PRIVATE HOTLOOP_WHY_NO_CUDA="${why}")
