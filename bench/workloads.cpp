#include "workloads.hpp"

#include <algorithm>
#include <cmath>

#include "fields.hpp"

namespace bench {
namespace {

// The built-in SiLU as a user would write it, to time the one against the other.
HOTLOOP_FUNCTION(
    OwnSiLU, float value(float x)
                 const { return x / (1.0F + std::exp(-x)); } float derivative(float x, float /*y*/) const {
                   const float open = 1.0F / (1.0F + std::exp(-x));
                   return open + open * (1.0F - open) * x;
                 });

/// The built-in Linear likewise.
class Dense final : public hl::Module {
 public:
  Dense(std::int64_t inputs, std::int64_t outputs) : inputs_(inputs), outputs_(outputs) {}

  [[nodiscard]] std::optional<std::int64_t> input_width() const override { return inputs_; }
  hl::Var forward(hl::Var x) override {
    const hl::Var weight = parameter("weight", {outputs_, inputs_});
    return matmul(x, weight.transpose()) + parameter("bias", {outputs_});
  }

 private:
  std::int64_t inputs_, outputs_;
};

Workload on_grid(std::int64_t dimensions, std::int64_t log2_size, double scale) {
  return {.widths = {dimensions, 64, 64, 3},
          .batch = 262144,
          .loss = "mse",
          .kind = "grid",
          .encoding = "grid",
          .grid = {.log2_hashmap_size = log2_size, .per_level_scale = scale}};
}

hl::AnyLayer activation_named(const std::string& name) {
  if (name == "OwnSiLU") return hl::Activation(OwnSiLU{});
  if (name == "Sine") return hl::Sine();
  if (name == "Softplus") return hl::Softplus();
  return hl::make_layer({name});
}

}  // namespace

std::map<std::string, Workload> named_workloads() {
  return {{"mnist", {{784, 256, 256, 10}, 256, "cross-entropy"}},
          {"table", {{32, 128, 128, 1}, 256, "mse"}},
          {"table-modern", {{32, 128, 128, 1}, 256, "mse", true}},
          {"sweep", {{32, 128, 128, 1}, 256, "mse", false, 256}},
          {"field", {{32, 64, 64, 64, 3}, 262144, "mse"}},
          {"wide", {{1024, 4096, 4096, 4096, 1024}, 8192, "mse"}},
          {"vae", {.widths = {784, 400, 20, 400, 784}, .batch = 128, .loss = "", .kind = "vae"}},
          {"conv", {.widths = {784, 128, 10}, .batch = 256, .loss = "cross-entropy", .kind = "conv"}},
          {"image", on_grid(2, 15, 1.5)},
          {"volume", on_grid(3, 19, 1.382)},
          {"pinn",
           {.widths = {3, 64, 64, 64, 64, 1},
            .batch = 8192,
            .loss = "",
            .kind = "pinn",
            .activation = "Tanh",
            .equation = "poisson",
            .grid = {.log2_hashmap_size = 15, .per_level_scale = 1.25}}}};
}

hl::Sequential make_model(const Workload& workload) {
  std::vector<std::int64_t> widths = workload.widths;
  if (workload.kind == "conv") {
    return {hl::Unflatten({1, 28, 28}),
            hl::Conv2d(1, 16, 3, {.padding = 1}),
            hl::ReLU(),
            hl::MaxPool2d(2),
            hl::Conv2d(16, 32, 3, {.padding = 1}),
            hl::ReLU(),
            hl::MaxPool2d(2),
            hl::Flatten(),
            hl::Linear(32 * 7 * 7, widths[1]),
            hl::ReLU(),
            hl::Linear(widths[1], widths[2])};
  }
  std::vector<hl::AnyLayer> layers;
  if (workload.encoding == "grid") layers.emplace_back(hl::HashGrid(widths[0], workload.grid));
  if (workload.encoding == "fourier") layers.emplace_back(hl::FourierFeatures(widths[0], 32));
  if (!layers.empty()) widths[0] = layers[0]->output_width(widths[0]);
  for (std::size_t i = 1; i < widths.size(); ++i) {
    if (i > 1 && workload.modern)
      layers.insert(layers.end(), {hl::LayerNorm(widths[i - 1]), hl::GELU(), hl::Dropout(0.1)});
    if (i > 1 && !workload.modern) layers.push_back(activation_named(workload.activation));
    layers.push_back(workload.traced ? hl::AnyLayer(Dense(widths[i - 1], widths[i]))
                                     : hl::Linear(widths[i - 1], widths[i]));
  }
  return hl::Sequential(layers);
}

hl::Objective vae_objective(const Workload& workload) {
  const std::vector<std::int64_t>& widths = workload.widths;
  const hl::Sequential encoder{hl::Linear(widths[0], widths[1]), hl::ReLU(),
                               hl::Linear(widths[1], 2 * widths[2])};
  const hl::Sequential decoder{hl::Linear(widths[2], widths[3]), hl::ReLU(),
                               hl::Linear(widths[3], widths[4])};
  return {{widths[0]}, [&](const hl::Var& x) {
            const auto [mean, log_variance] = split(encoder(x), widths[2]);
            const hl::Var z = mean + exp(0.5 * log_variance) * normal_like(mean);
            return sum(binary_cross_entropy(decoder(z), x), 1) +
                   0.5 * sum(square(mean) + exp(log_variance) - 1 - log_variance, 1);
          }};
}

/// Random inputs, with targets from a random linear map so that there is something to learn. It is made a
/// batch at a time, to keep the making out of the peak memory.
hl::Dataset make_data(const Workload& workload, hl::DType input_type, hl::Device device) {
  if (workload.kind == "grid" || workload.kind == "pinn") return make_points(workload, 16, 1, device);
  const std::int64_t inputs = workload.widths.front();
  const std::int64_t outputs = workload.widths.back();
  const bool labels = workload.loss == "cross-entropy";
  const std::int64_t batches =
      std::clamp<std::int64_t>((std::int64_t{1} << 24U) / (workload.batch * inputs), 4, 64);
  const std::int64_t rows = batches * workload.batch;
  hl::Dataset data{hl::Tensor::empty({rows, inputs}, input_type, device),
                   workload.kind == "vae" ? hl::Tensor()
                   : labels               ? hl::Tensor::empty({rows}, hl::DType::I32, device)
                                          : hl::Tensor::empty({rows, outputs}, hl::DType::F32, device)};
  const hl::Tensor teacher =
      hl::Tensor::normal({inputs, outputs}, 0, device) / std::sqrt(static_cast<double>(inputs));
  for (std::int64_t begin = 0; begin < rows; begin += workload.batch) {
    const hl::Tensor x =
        hl::Tensor::uniform({workload.batch, inputs}, -1, 1, static_cast<std::uint64_t>(begin) + 1, device);
    // Those of a vae are shades from 0 to 1, mostly dark.
    data.inputs.slice(0, begin, begin + workload.batch).copy_from(data.targets.defined() ? x : hl::pow(x, 4));
    if (!data.targets.defined()) continue;
    const hl::Tensor y = hl::matmul(x, teacher);
    data.targets.slice(0, begin, begin + workload.batch).copy_from(labels ? hl::argmax(y, 1) : y);
  }
  return data;
}

}  // namespace bench
