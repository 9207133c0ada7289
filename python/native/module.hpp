// What the files of hotloop._core share. The module is private: python/hotloop is the public face.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <string>
#include <utility>

#include "gil.hpp"
#include "hotloop/device.hpp"
#include "hotloop/error.hpp"

namespace hl::python {

namespace nb = nanobind;

void bind_tensors(nb::module_& module);
void bind_models(nb::module_& module);
void bind_tracing(nb::module_& module);
void bind_trainer(nb::module_& module);
void bind_passes(nb::module_& module);
void bind_population(nb::module_& module);
void bind_tables(nb::module_& module);
void bind_sweeps(nb::module_& module);

/// Device::parse, with a warning if `auto` passes over a GPU. The caller holds the GIL.
Device device_named(const std::string& name);

/// Calls a class of the public package.
template <class... Arguments>
nb::object make(const char* name, Arguments&&... arguments) {
  return call_python(nb::getattr(nb::module_::import_("hotloop"), name),
                     std::forward<Arguments>(arguments)...);
}

/// Survives bytes that are not UTF-8, as a path may hold.
inline nb::object str_of(const std::string& text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

/// Throws TypeError, naming the setting, for a value that does not convert.
template <class T>
T convert(nb::handle value, const char* name) {
  T converted{};
  if (nb::try_cast(value, converted)) return converted;
  const bool is_numpy_bool = nb::isinstance(value, nb::module_::import_("numpy").attr("bool_"));
  if (is_numpy_bool && nb::try_cast(nb::bool_(value), converted)) return converted;
  const bool suits_a_list = nb::try_cast(nb::make_tuple(value), converted);
  throw TypeError(std::string(name) + " cannot be " + nb::repr(value).c_str() +
                  (suits_a_list ? ": it takes a list" : ""));
}

/// Reads settings by name from a dict. One that is absent or None keeps its default.
class Fields {
 public:
  explicit Fields(nb::dict values) : values_(std::move(values)) {}
  /// Those of a dataclass.
  static Fields of(nb::handle object) { return Fields(nb::borrow<nb::dict>(object.attr("__dict__"))); }

  [[nodiscard]] nb::object operator[](const char* name) const { return values_.attr("get")(name); }

  template <class T>
  void read(const char* name, T& setting) const {
    if (const nb::object value = (*this)[name]; !value.is_none()) setting = convert<T>(value, name);
  }
  /// For a setting that is given by its name, such as a device.
  template <class T, class Parse>
  void read(const char* name, T& setting, Parse parse) const {
    if (const nb::object value = (*this)[name]; !value.is_none())
      setting = parse(convert<std::string>(value, name));
  }

 private:
  nb::dict values_;
};

}  // namespace hl::python
