// Layers, models and their files.
#include "models.hpp"

#include <map>
#include <sstream>

#include "hotloop/export.hpp"
#include "hotloop/image_layers.hpp"
#include "hotloop/layers.hpp"
#include "hotloop/mnist.hpp"
#include "hotloop/model_file.hpp"
#include "streams.hpp"

namespace hl::python {
namespace {

using std::filesystem::path;

AnyLayer linear(nb::handle layer) {
  const Fields fields = Fields::of(layer);
  LinearOptions options{.weight_init = initializer_of(fields["weight_init"]),
                        .bias_init = initializer_of(fields["bias_init"])};
  fields.read("bias", options.bias);
  return Linear(convert<std::int64_t>(fields["inputs"], "Linear: inputs"),
                convert<std::int64_t>(fields["outputs"], "Linear: outputs"), options);
}

/// One of those of image_layers.hpp, from its dataclass.
AnyLayer image_layer(const std::string& kind, nb::handle layer) {
  const Fields fields = Fields::of(layer);
  const auto whole = [&](const char* name) {
    return convert<std::int64_t>(fields[name], (kind + ": " + name).c_str());
  };
  if (kind == "Flatten") return Flatten{};
  if (kind == "Unflatten") return Unflatten(convert<Shape>(fields["shape"], "Unflatten: shape"));
  if (kind == "Conv2d") {
    return Conv2d(whole("channels"), whole("filters"), whole("size"),
                  {whole("stride"), whole("padding"), convert<bool>(fields["bias"], "Conv2d: bias")});
  }
  const PoolOptions options{fields["stride"].is_none() ? 0 : whole("stride"), whole("padding")};
  if (kind == "MaxPool2d") return MaxPool2d(whole("size"), options);
  return AvgPool2d(whole("size"), options);
}

nb::object outputs_of(const Sequential& model, const nb::tuple& data) {
  const BorrowedRows borrowed(data);
  const Dataset& rows = borrowed.rows;
  return tensor_object(finished(rows.inputs.device(), [&] {
    require_finite(rows);
    Tensor outputs = model(rows.inputs, rows.input_scale);
    Stream::current(outputs.device()).synchronize();
    return outputs;
  }));
}

nb::object mnist(const path& directory, const path& sample) {
  const Mnist digits = released([&] { return load_mnist({.directory = directory, .sample = sample}); });
  const auto rows = [](const Dataset& data) {
    return make("Dataset", numpy_object(data.inputs), numpy_object(data.targets), data.input_scale);
  };
  return nb::make_tuple(rows(digits.train), rows(digits.test), to_string(digits.source),
                        str_of(digits.notice));
}

}  // namespace

Initializer initializer_of(nb::handle chosen) {
  static const std::map<std::string, Initializer (*)(double)> makers{
      {"constant", init::constant},
      {"uniform", init::uniform},
      {"normal", init::normal},
      {"kaiming_uniform", init::kaiming_uniform},
      {"kaiming_normal", init::kaiming_normal},
      {"xavier_uniform", init::xavier_uniform},
      {"xavier_normal", init::xavier_normal},
      {"orthogonal", init::orthogonal},
      {"siren_first", [](double /*unused*/) { return init::siren_first(); }},
      {"siren", init::siren}};
  if (chosen.is_none()) return {};
  const auto name = convert<std::string>(nb::getattr(chosen, "_name", nb::str("")), "an initializer");
  const auto maker = makers.find(name);
  if (maker == makers.end())
    throw TypeError(std::string("an initializer comes from hotloop.init, but got ") +
                    nb::repr(chosen).c_str());
  return maker->second(convert<double>(chosen.attr("_argument"), name.c_str()));
}

void bind_models(nb::module_& module) {
  nb::class_<AnyLayer>(module, "Layer");  // NOLINT(bugprone-unused-raii)
  module.def("linear", linear);
  module.def("image_layer", image_layer);
  module.def("residual",
             [](std::vector<AnyLayer> layers) -> AnyLayer { return Residual(std::move(layers)); });
  module.def("layer", [](const std::string& kind, nb::handle arguments) {
    return make_layer({kind, convert<std::vector<double>>(arguments, (kind + ": the arguments").c_str())});
  });

  nb::class_<Sequential>(module, "Sequential")
      .def(nb::init<std::vector<AnyLayer>>())
      .def_prop_ro("input_width", &Sequential::input_width)
      .def_prop_ro("output_width", &Sequential::output_width)
      .def_prop_ro("input_scale", &Sequential::input_scale)
      .def_prop_ro("has_parameters", &Sequential::has_parameters)
      .def("summary", [](const Sequential& self) { return (std::ostringstream() << self).str(); })
      .def("as_layer", [](const Sequential& self) { return AnyLayer(self); })
      .def("layers", [](const Sequential& self) { return self.layers(); })
      .def("outputs", outputs_of)
      .def("parameters", parameters_of<Sequential>)
      .def("clone", &Sequential::clone, Released())
      .def("initialize",
           [](const Sequential& self, nb::handle seed, const std::string& device) {
             const auto number = convert<std::uint64_t>(seed, "seed");
             released([&] { self.initialize(number, Device::parse(device)); });
           })
      .def("save", &save_model, Released())
      .def("load_parameters", &load_parameters, Released())
      .def("export_onnx", nb::overload_cast<const Sequential&, const path&>(&export_onnx), Released())
      .def("export_c_header",
           nb::overload_cast<const Sequential&, const path&, const std::string&>(&export_c_header),
           Released());
  module.def(
      "load_model",
      [](const path& file, const std::string& device) { return load_model(file, Device::parse(device)); },
      Released());
  module.def("load_mnist", mnist);
}

}  // namespace hl::python
