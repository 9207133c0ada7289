if(HOTLOOP_CUDA)
  set(stub)
else()
  set(stub gpu_absent.cpp)
endif()

hotloop_level(tensor BELOW math
  SOURCES checks.cpp device.cpp dtype.cpp shared_library.cpp system.cpp tensor.cpp ${stub}
  CUDA_SOURCES gpu_devices.cpp gpu_memory.cpp gpu_streams.cpp
  LIBRARIES Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(hotloop_tensor_headers INTERFACE HOTLOOP_CUDA=$<BOOL:${HOTLOOP_CUDA}>)
