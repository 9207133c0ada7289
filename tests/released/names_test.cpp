// Programs that a new overload or name in hotloop.hpp would keep from compiling.
#include <gmock/gmock.h>

#include <functional>
#include <hotloop/hotloop.hpp>
#include <vector>

namespace {

using testing::ElementsAre;

hl::Tensor filled(double value) {
  const hl::Tensor x = hl::Tensor::zeros({1, 2}, hl::DType::F32, hl::Device::cpu());
  return x + value;
}

// What a program may have written for itself. Tensors draw hl's functions of these names into the choice.
hl::Tensor sqrt(const hl::Tensor& x) { return 0.5 * (x + 1.0); }
template <class T>
T square(const T& x) {
  return x * x;
}

TEST(ReleasedNames, PassAsValues) {
  const hl::Tensor zeros = filled(0);
  std::vector<double> sums;
  for (const auto function : {hl::relu, hl::sigmoid, hl::tanh, hl::softmax}) {
    sums.push_back(hl::sum(function(zeros)).item());
  }
  EXPECT_THAT(sums, ElementsAre(0, 1, 0, 1));

  const std::function product = hl::matmul;
  EXPECT_EQ(product(filled(2), filled(3).transpose()).item(), 12);

  const hl::Sequential model{hl::Linear(2, 3)};
  hl::Trainer trainer(model, hl::MSE(), hl::SGD{}, {.device = hl::Device::cpu(), .average_decay = 0.9});
  EXPECT_EQ(std::invoke(&hl::Trainer::average, trainer).output_width(), 3);
}

TEST(ReleasedNames, LeaveRoomForAProgramsOwn) {
  EXPECT_EQ(hl::sum(sqrt(filled(3))).item(), 4);
  EXPECT_EQ(hl::sum(square(filled(3))).item(), 18);
}

}  // namespace
