// The program that docs/tutorial.md builds: from training on MNIST to a layer of one's own, with its test.
#include <Eigen/Core>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <hotloop/symbolic.hpp>
#include <iostream>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

/// Returns the accuracy on the test digits.
double train(const hl::Sequential& model, const hl::Mnist& digits) {
  std::cout << model << '\n';
  hl::Trainer trainer(model, hl::CrossEntropy(), hl::Adam{.lr = 5e-3},
                      {.batch = 64, .schedule = hl::Cosine{}});
  const auto report = [](const hl::Epoch& epoch) {
    std::cout << "epoch " << epoch.number << ": loss " << epoch.loss << '\n';
  };
  trainer.fit(digits.train, {.epochs = 3, .on_epoch = report});

  const double accuracy = trainer.evaluate(digits.test).accuracy;
  std::cout << "test accuracy " << accuracy << " (" << trainer.executor_reason() << ")\n\n";
  return accuracy;
}

/// A Linear without a bias, whose weight is the product of two thin matrices: down * up.
struct LowRank : hl::Module {
  LowRank(std::int64_t inputs, std::int64_t rank, std::int64_t outputs) : sizes{inputs, rank, outputs} {}
  std::optional<std::int64_t> input_width() const override { return sizes[0]; }

  hl::Var forward(hl::Var x) override {
    const hl::Var narrow = matmul(x, parameter("down", {sizes[0], sizes[1]}));
    return matmul(narrow, parameter("up", {sizes[1], sizes[2]}));
  }

  std::array<std::int64_t, 3> sizes;
};

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

Matrix to_eigen(const hl::Tensor& tensor) {
  const std::vector<float> values = tensor.to_vector();
  const std::vector<double> wide(values.begin(), values.end());
  return Matrix::Map(wide.data(), tensor.size(0), tensor.size(1));
}

void expect_near(const std::string& what, const hl::Tensor& actual, const Matrix& expected) {
  if (!to_eigen(actual).isApprox(expected, 1e-5)) throw std::runtime_error(what + " differs from Eigen's");
  std::cout << what << " matches Eigen's\n";
}

void test_low_rank() {
  const hl::Tensor input = hl::Tensor::normal({7, 5}, /*seed=*/1);
  const hl::Tensor output_gradient = hl::Tensor::normal({7, 3}, /*seed=*/2);
  const hl::LayerRun run = hl::run_layer(LowRank(5, 2, 3), input, output_gradient);

  const Matrix down = to_eigen(run.parameters[0]);
  const Matrix up = to_eigen(run.parameters[1]);
  const Matrix weight = down * up;
  const Matrix weight_gradient = to_eigen(input).transpose() * to_eigen(output_gradient);
  expect_near("the output", run.output, to_eigen(input) * weight);
  expect_near("the input's gradient", run.input_gradient, to_eigen(output_gradient) * weight.transpose());
  expect_near("down's gradient", run.gradients[0], weight_gradient * up.transpose());
  expect_near("up's gradient", run.gradients[1], down.transpose() * weight_gradient);
}

}  // namespace

int main() try {
  std::cout.precision(3);
  const hl::Mnist digits = hl::load_mnist();
  if (!digits.notice.empty()) std::cerr << digits.notice << '\n';

  const hl::Sequential dense{hl::Linear(784, 256), hl::ReLU(), hl::Linear(256, 10)};
  const double dense_accuracy = train(dense, digits);

  test_low_rank();

  const hl::Sequential thin{LowRank(784, 16, 256), hl::ReLU(), hl::Linear(256, 10)};
  const double thin_accuracy = train(thin, digits);

  hl::save_model(thin, "thin.safetensors");
  const hl::Sequential loaded = hl::load_model("thin.safetensors");
  const hl::Tensor logits = loaded(digits.test.inputs.slice(0, 0, 10));
  std::cout << "read   " << hl::argmax(logits, 1) << '\n';
  std::cout << "labels " << digits.test.targets.slice(0, 0, 10) << '\n';

  return dense_accuracy > 0.88 && thin_accuracy > 0.88 ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const std::exception& error) {
  std::cerr << "tutorial: " << error.what() << '\n';
  return EXIT_FAILURE;
}
