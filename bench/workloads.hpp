// The models that hotloop-bench times, and their data.
#pragma once

#include <hotloop/symbolic.hpp>
#include <map>
#include <string>

namespace bench {

struct Workload {
  std::vector<std::int64_t> widths;
  std::int64_t batch;
  std::string loss;
  bool modern = false;       ///< LayerNorm, GELU and Dropout in place of each activation, and AdamW.
  std::int64_t members = 0;  ///< If not 0, a step is that of so many models.
  std::string kind{};        ///< Empty for a chain of Linear layers; or "vae", "conv", "grid" or "pinn".
  bool traced = false;
  std::string activation = "ReLU";
  std::string equation{};  ///< A pinn's.
  std::string encoding{};  ///< "grid" or "fourier" comes between the inputs and the first Linear.
  hl::HashGridOptions grid{};

  [[nodiscard]] bool is_objective() const { return kind == "vae" || kind == "pinn"; }
};

std::map<std::string, Workload> named_workloads();
hl::Sequential make_model(const Workload& workload);
hl::Objective vae_objective(const Workload& workload);
hl::Dataset make_data(const Workload& workload, hl::DType input_type, hl::Device device);

}  // namespace bench
