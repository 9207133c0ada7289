// The module's entry, and its exceptions.
#include "module.hpp"

#include "hotloop/gpu.hpp"

namespace hl::python {
namespace {

void raise(nb::handle type, const std::exception& error) {
  PyErr_SetObject(type.ptr(), str_of(error.what()).ptr());
}

void raise(const nb::object& exception) { PyErr_SetObject(exception.type().ptr(), exception.ptr()); }

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const ShapeError& error) {
    raise(PyExc_ValueError, error);
  } catch (const ValueError& error) {
    raise(PyExc_ValueError, error);
  } catch (const TypeError& error) {
    raise(PyExc_TypeError, error);
  } catch (const OutOfMemory& error) {
    raise(PyExc_MemoryError, error);
  } catch (const DeviceError& error) {
    raise(make("DeviceError", str_of(error.what())));
  } catch (const NonFiniteLoss& error) {
    raise(make("NonFiniteLossError", str_of(error.what()), error.step()));
  } catch (const DataError& error) {
    // C++ has one class for bad contents and for failed writes. Python tells them apart.
    if (std::string_view(error.what()).find(": cannot be written: ") != std::string_view::npos)
      return raise(PyExc_OSError, error);
    raise(make("DataError", str_of(error.what())));
  } catch (const std::filesystem::filesystem_error& error) {
    raise(PyExc_OSError, error);
  }
}

void bind(nb::module_& module) {
  // Daemon threads and other libraries' caches may hold our objects when the interpreter ends.
  nb::set_leak_warnings(false);
  wait_for_working_threads_at_exit();
  nb::register_exception_translator(translate);
  module.attr("version") = HOTLOOP_VERSION;
  module.def("gpu_count", &Device::gpu_count, Released());
  module.def("prefer_libraries_in", &gpu::prefer_libraries_in);
  bind_tensors(module);
  bind_models(module);
  bind_tracing(module);
  bind_trainer(module);
  bind_passes(module);
  bind_population(module);
  bind_tables(module);
  bind_sweeps(module);
}

}  // namespace

Device device_named(const std::string& name) {
  if (name == "auto" && gpu::census().passes_over) {
    const std::string message = "using the CPU, since " + gpu::census().why_none;
    if (PyErr_WarnEx(PyExc_UserWarning, message.c_str(), 1) != 0) throw nb::python_error();
  }
  return Device::parse(name);
}

}  // namespace hl::python

NB_MODULE(_core, module) { hl::python::bind(module); }  // NOLINT: the macro's names are Python's.
