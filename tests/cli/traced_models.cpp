// For test_traced_exports.py: saves each model in a folder of its own, with inputs and the engine's outputs
// as raw floats.
#include <cmath>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <random>

#include "hotloop/symbolic.hpp"

namespace {

using namespace hl;

constexpr std::int64_t kWidth = 6;
constexpr std::int64_t kBatch = 5;

/// Its name would be code in a C header.
struct Formula : Module {
  explicit Formula(std::function<Var(const Var&)> own) : function(std::move(own)) {}
  Var forward(Var x) override { return function(x); }
  [[nodiscard]] std::string name() const override { return "Odd*/@\"name"; }
  [[nodiscard]] std::optional<std::int64_t> input_width() const override { return kWidth; }

  std::function<Var(const Var&)> function;
};

Var weight(const std::string& name, const Shape& shape) {
  return Module::parameter(name + "*/@\"", shape, init::uniform(1.0));
}

Tensor tensor_of(const std::vector<float>& values, const Shape& shape) {
  return Tensor::from(values, shape, Device::cpu());
}

/// Side by side, with each row flat.
Var all(std::vector<Var> parts) {
  for (Var& part : parts) part = part.reshape({kRows, -1});
  return concat(parts);
}

Var field(const Var& x) {
  const Sequential layers{FourierFeatures(kWidth, 4, 0.1),
                          Linear(8, 8),
                          Tanh(),
                          Dropout(0.5),
                          Linear(8, 8),
                          LayerNorm(8),
                          Softplus(),
                          Linear(8, 2)};
  return Module::layer("field", layers, x);
}

Var small_image_net(const Var& x) {
  const Var features = conv2d(x.reshape({kRows, 1, 2, 3}), weight("filters", {2, 1, 2, 2}), 1, 1);
  return all({max_pool2d(tanh(features), 2, 1, 1), avg_pool2d(sin(features), 2)});
}

/// Reads earlier values again at random, which tries the C header's reuse of buffers.
Var tangle(const Var& x, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<Var> values{x};
  const auto any = [&] { return values[random() % values.size()]; };
  for (int i = 0; i < 40; ++i) {
    const Var a = random() % 2 == 0 ? values.back() : any();
    const Var b = any();
    const Var grid = b.reshape({kRows, 2, 3});
    const std::vector<Var> choices{sin(a + b),
                                   tanh(a) * b,
                                   softmax(a) - b,
                                   a - mean(a, 1, true),
                                   maximum(a, b.slice(1, 2, 3)),
                                   grid.transpose() * sum(grid, 1).reshape({kRows, 3, 1}) / 4,
                                   concat({a.slice(1, 0, 2), b.slice(1, 1, 5)}),
                                   linear(tanh(a), weight("w", {kWidth, kWidth})) / 2,
                                   matmul(sin(a).reshape({kRows, 3, 2}), softmax(grid.slice(2, 0, 2), 1))};
    values.push_back(choices[random() % choices.size()].reshape({kRows, kWidth}));
  }
  return all({any(), any(), any(), any(), any(), values.back()});
}

using Formulas = std::map<std::string, Var (*)(const Var&)>;

Formulas elementwise() {
  return {
      {"unary",
       [](const Var& x) {
         return all({exp(x), expm1(x), log(abs(x)), log1p(abs(x)), sqrt(abs(x)), sin(x), cos(x), erf(x),
                     sign(x), square(x), floor(x), round(x), round(floor(x * 4) / 2), -x});
       }},
      {"near_zero",
       [](const Var& x) {
         return all({expm1(x * 1e-6) * 1e6, log1p(x * 1e-6) * 1e6, log(sigmoid(x * 10))});
       }},
      {"not_finite",
       [](const Var& x) {
         const Var edge = floor(x);
         const Var odd = log(edge);
         return all({odd, log1p(edge), log1p(1 / edge), expm1(1 / edge), minimum(odd, x), minimum(x, odd),
                     maximum(odd, x), maximum(x, odd), where(odd, x, 7), odd < x, odd >= x, equal(odd, odd),
                     relu(odd), max(odd.reshape({kRows, 3, 2}), 2), argmax(odd, 1),
                     where(x < 0, -INFINITY, x)});
       }},
      {"binary",
       [](const Var& x) {
         const Var w = weight("w", {kWidth});
         return all({x + w, w - x, x * w, x / w, pow(abs(x), w), pow(x, 3), pow(2, x), minimum(x, w),
                     maximum(w, x), clamp(x, -0.5, 0.5), binary_cross_entropy(x, abs(w)), x - -1});
       }},
      {"comparisons",
       [](const Var& x) {
         const Var whole = round(x);
         const Var below = whole < 1;
         return all({below, whole <= 1, whole > 0, whole >= 0, equal(whole, 1), not_equal(whole, 1),
                     where(below, x, 2), where(whole, 3, x), where(below, 1, -1) * below,
                     where(weight("w", {kWidth}) < 0, x, -x)});
       }},
      {"activations",
       [](const Var& x) {
         const Var y = x.reshape({kRows, 2, 3});
         std::vector<Var> parts{relu(y), sigmoid(y),  tanh(y),          gelu(y),
                                silu(y), softplus(y), tanh(y) + relu(y)};
         for (const AnyLayer& layer :
              std::vector<AnyLayer>{LeakyReLU(0.1), ELU(), Mish(), Dropout(0.5), Softmax(), LayerNorm(3),
                                    RMSNorm(3), Linear(3, 4)})
           parts.push_back(Module::layer("layer" + std::to_string(parts.size()), layer, y));
         return all(parts);
       }},
      {"broadcasts",
       [](const Var& x) {
         const Var y = exp(x);
         const Var outer = y.reshape({kRows, kWidth, 1}) * y.reshape({kRows, 1, kWidth});
         return all({outer * weight("scalar", {}) + exp(weight("column", {kWidth, 1})), sum(x, 1) * 2,
                     x * sum(weight("matrix", {2, 3})), x * tensor_of({1, 2, 3, 4, 5, 6}, {kWidth})});
       }},
      {"identity", [](const Var& x) { return stop_gradient(x); }},
      {"constant", [](const Var& x) { return gradient(x * 3, x); }},
      {"noise_in_training",
       [](const Var& x) {
         return all({where(is_training(x), x + normal_like(x), x),
                     where(1 - is_training(x), -x, uniform_like(x)),
                     x + where(is_training(x), normal_like(x), 0), x * (2 + is_training(x)),
                     where(is_training(x), uniform_like(x), weight("w", {kWidth}))});
       }},
  };
}

Formulas along_axes() {
  return {
      {"layout",
       [](const Var& x) {
         const Var y = x.reshape({kRows, 2, 3});
         const auto [left, right] = split(y, 1);
         return all({y.transpose(), y.slice(1, 1, 2), concat({right, y, left}), concat({y, y * 2}, 1),
                     (y.reshape({kRows, 2, 1, 3}) * weight("w", {4, 1})).transpose(1, 3)});
       }},
      {"reductions",
       [](const Var& x) {
         const Var y = x.reshape({kRows, 2, 3});
         std::vector<Var> parts{softmax(x), log_softmax(x), x, argmax(sign(x), 1)};
         for (const int axis : {1, 2}) {
           parts.insert(parts.end(), {sum(y, axis), mean(y, axis), max(y, axis), min(y, axis),
                                      argmax(y, axis), logsumexp(y, axis), softmax(y, axis),
                                      log_softmax(y, axis), y - mean(y, axis, true)});
         }
         return all(parts);
       }},
      {"indices",
       [](const Var& x) {
         const Var picks = floor(abs(x));
         const Var picked = gather(x, 1, picks.slice(1, 0, 4));
         return all({picked, gather(x.reshape({kRows, 3, 2}), 1, picks.reshape({kRows, 3, 2})),
                     gather(weight("table", {3, kWidth}), 0, picks), one_hot(picks, 3),
                     cross_entropy(x, argmax(-x, 1)), gradient(square(picked), x)});
       }},
      {"bad_indices",
       [](const Var& x) {
         std::vector<Var> parts;
         for (const Var& picks : {round(x * 5), round(x * 2) / 2, round(x) * 1e30, log(floor(x))})
           parts.insert(parts.end(),
                        {gather(x, 1, picks), one_hot(picks, 3), gradient(gather(x, 1, picks), x)});
         return all(parts);
       }},
      {"products",
       [](const Var& x) {
         const Var y = x.reshape({kRows, 2, 3});
         const Var w = weight("w", {4, 3});
         const Var b = weight("b", {4});
         const Var v = weight("v", {kWidth, 4});
         return all({matmul(x, v), matmul(x, v) + b, linear(y, w), linear(y, w, b), matmul(y, w.transpose()),
                     matmul(w, y.transpose()), matmul(y, y.transpose()), matmul(y.transpose(), y),
                     matmul(y, matmul(w.transpose(), w)), matmul(x, matmul(v, w)),
                     matmul(y.reshape({kRows, 1, 2, 3}), weight("stack", {2, 3, 2})),
                     gradient(square(matmul(y, y.transpose())), x)});
       }},
      {"shared",
       [](const Var& x) {
         const Var w = weight("w", {50, kWidth});
         const auto normalized = [](const Var& y) { return Module::layer("norm", BatchNorm(50), y); };
         return matmul(normalized(tanh(normalized(linear(x, w)))), w) + mean(w, 0);
       }},
      {"attention",
       [](const Var& x) {
         const Var tokens =
             linear(x.reshape({kRows, 3, 2}), weight("embed", {8, 2})) + weight("places", {3, 8});
         const auto heads = [&](const char* name) {
           return Module::layer(name, Linear(8, 8), tokens).reshape({kRows, 3, 2, 4}).transpose(1, 2);
         };
         const Var scores = matmul(heads("query"), heads("key").transpose()) / 2;
         const Tensor hidden = tensor_of({0, 1, 1, 0, 0, 1, 0, 0, 0}, {3, 3});
         const Var mixed = matmul(softmax(where(hidden, -1e9, scores)), heads("value"));
         return Module::layer("norm", LayerNorm(8), tokens + mixed.transpose(1, 2).reshape({kRows, 3, 8}));
       }},
      {"infinite_mask",
       [](const Var& x) {
         const auto fill = [](const Tensor& to, std::uint64_t /*seed*/) {
           to.copy_from(tensor_of({0, 0, -INFINITY, 0, -INFINITY, 0}, {kWidth}));
         };
         return softmax(x + Module::parameter("mask", {kWidth}, fill, Role::Fixed));
       }},
  };
}

Formulas derivatives() {
  return {
      {"gradient", [](const Var& x) { return gradient(field(x), x); }},
      {"jacobian", [](const Var& x) { return all({jacobian(field(x), x), jacobian(sin(x) * x, x)}); }},
      {"laplacian",
       [](const Var& x) {
         const Var y = field(x);
         return all({laplacian(y, x), derivative(y, x, {0, 1})});
       }},
      {"image_derivatives", [](const Var& x) { return laplacian(small_image_net(x), x, {1, 4}); }},
  };
}

Formulas refused() {
  return {
      // By the C header alone.
      {"mean_of_rows", [](const Var& x) { return x - mean(x, 0) + max(x) + argmax(x, 0); }},
      {"rows_last", [](const Var& x) { return matmul(weight("w", {2, kWidth}), x.transpose()).transpose(); }},
      {"rows_by_rows",
       [](const Var& x) {
         const Var likeness = softmax(matmul(x, x.transpose()), 1);
         return matmul(likeness.reshape({kRows, 1, kRows}), x);
       }},
      {"picked_rows",
       [](const Var& x) {
         const Var picked = gather(x, 0, floor(abs(x) * 2));
         return all({picked, gradient(square(picked), x)});
       }},
      {"parameter_gradients",
       [](const Var& x) {
         const Var w = weight("w", {2, 3});
         const Var y = tanh(linear(x.reshape({kRows, 2, 3}), w));
         return y * sum(gradient(mean(y), w), 1);
       }},
      // By both.
      {"noise", [](const Var& x) { return x + normal_like(x); }},
      {"noise_in_evaluation", [](const Var& x) { return where(is_training(x), x, uniform_like(x)); }},
      {"image_gradient", [](const Var& x) { return gradient(small_image_net(x), x); }},
  };
}

void write_floats(const std::filesystem::path& path, const Tensor& tensor) {
  const std::vector<float> values = tensor.to_vector();
  std::ofstream(path, std::ios::binary)
      .write(reinterpret_cast<const char*>(values.data()),
             static_cast<std::streamsize>(values.size() * sizeof(float)));
}

void save(const std::filesystem::path& folder, const Sequential& model) {
  std::filesystem::create_directories(folder);
  model.initialize(1, Device::cpu());
  std::vector<float> values(kBatch * model.input_width());
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = 2.4F * std::sin(1.7F * static_cast<float>(i + 1));
  const Tensor inputs = tensor_of(values, {kBatch, model.input_width()});
  write_floats(folder / "inputs", inputs);
  write_floats(folder / "outputs", model(inputs));
  save_model(model, folder / "model");
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 2) {
    std::cerr << "usage: hotloop-traced-models FOLDER\n";
    return 2;
  }
  const std::filesystem::path folder = arguments[1];
  int failures = 0;
  const auto attempt = [&](const std::string& name, const std::function<Sequential()>& make) {
    try {
      save(folder / name, make());
    } catch (const std::exception& error) {
      std::cerr << name << ": " << error.what() << "\n";
      ++failures;
    }
  };
  for (const Formulas& formulas : {elementwise(), along_axes(), derivatives(), refused()}) {
    for (const auto& formula : formulas)
      attempt(formula.first, [&] { return Sequential{Formula(formula.second)}; });
  }
  for (unsigned seed = 0; seed < 8; ++seed) {
    attempt("tangle" + std::to_string(seed),
            [&] { return Sequential{Formula([seed](const Var& x) { return tangle(x, seed); })}; });
  }
  attempt("conv_net", [] {
    return Sequential{Unflatten({2, 13, 10}),
                      Conv2d(2, 3, 3, {.stride = 2, .padding = 1}),
                      MaxPool2d(3, {.stride = 1, .padding = 1}),
                      Conv2d(3, 4, 2, {.bias = false}),
                      ReLU(),
                      AvgPool2d(3, {.stride = 2, .padding = 1}),
                      Conv2d(4, 5, 1, {.padding = 2}),
                      MaxPool2d(2),
                      AvgPool2d(2, {.stride = 1}),
                      Flatten(),
                      Linear(20, 3)};
  });
  attempt("deep", [] {
    return Sequential{Linear(kWidth, 9), Mish(), Linear(9, 9), GELU(),     Linear(9, 9), BatchNorm(9),
                      Dropout(0.5),      ELU(),  Linear(9, 9), Softplus(), Linear(9, 2)};
  });
  return failures == 0 ? 0 : 1;
}
