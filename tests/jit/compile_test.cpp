// The fused kernels compile for each kind of GPU, and their layouts fit it. Neither needs a GPU.
#include <array>

#include "kernels/fused/source.hpp"
#include "kernels/jit/compiler.hpp"
#include "support/expect.hpp"
#include "support/scratch.hpp"

namespace hl::test {
namespace {

constexpr std::array<fused::Hardware, 4> kGpus{{{80, 108, 163 * 1024, false},
                                                {86, 28, 99 * 1024, false},
                                                {90, 132, 227 * 1024, true},
                                                {120, 170, 99 * 1024, true}}};

fused::Model model_of(const Shape& widths, const AnyLoss& loss) {
  fused::Model model{.loss = loss, .rule = math::Adam{}, .schedule = math::Cosine{}};
  model.network.layers = static_cast<int>(widths.size()) - 1;
  for (std::size_t i = 0; i < widths.size(); ++i) model.network.widths[i] = static_cast<int>(widths[i]);
  const std::array<AnyActivation, 3> activations{math::ReLU{}, math::Tanh{}, math::Sigmoid{}};
  for (std::size_t i = 2; i < widths.size(); ++i) model.activations.push_back(activations[i % 3]);
  return model;
}

class CompileTest : public testing::TestWithParam<fused::Hardware> {
 protected:
  static void expect_compiles(const fused::Model& model, bool trains, std::int64_t batch, DType inputs) {
    const bool labels = trains && takes_labels(model.loss);
    const fused::Layout layout = fused::choose_layout(model.network, trains, labels, batch, GetParam());
    const fused::DataFormat format{inputs, inputs == DType::U8, labels ? DType::I32 : DType::F32};
    const std::string code =
        jit::compile(fused::program_source(model, layout, format, GetParam()), GetParam().architecture);
    EXPECT_TRUE(code.starts_with("\177ELF"));
    EXPECT_NE(code.find(batch > 10000 ? "fused_stream" : "fused_rows"), std::string::npos);
  }

  ScratchFolder cache_;
  ScopedVariable cache_variable_{"XDG_CACHE_HOME", cache_.path().c_str()};
};
INSTANTIATE_TEST_SUITE_P(, CompileTest, testing::ValuesIn(kGpus),
                         [](const auto& gpu) { return std::to_string(gpu.param.architecture); });

TEST_P(CompileTest, TheRowsSchedule) {
  expect_compiles(model_of({300, 200, 171, 10}, math::CrossEntropy{}), true, 100, DType::U8);
  expect_compiles(model_of({7, 33, 2}, math::MSE{}), false, 100, DType::BF16);
}

TEST_P(CompileTest, TheStreamSchedule) {
  expect_compiles(model_of({7, 33, 20, 2}, math::MSE{}), true, 100000, DType::F32);
  expect_compiles(model_of({8, 20, 5}, math::CrossEntropy{}), false, 100000, DType::U8);
}

TEST_P(CompileTest, EveryLayoutFitsInSharedMemory) {
  Random random(5);
  for (int trial = 0; trial < 1000; ++trial) {
    const std::int64_t widest = trial % 2 == 0 ? 512 : 96;
    Shape widths{random.integer(1, trial % 5 == 0 ? 100000 : widest)};
    for (std::int64_t i = random.integer(1, 8); i > 0; --i) widths.push_back(random.integer(1, widest));
    widths.push_back(random.integer(1, trial % 7 == 0 ? 100000 : widest));
    if (trial == 0) widths = Shape(10, 512);
    const fused::Layout layout =
        fused::choose_layout(model_of(widths, math::MSE{}).network, trial % 3 < 2, trial % 3 == 0,
                             std::int64_t{1} << random.integer(0, 18), GetParam());
    SCOPED_TRACE(to_string(widths));
    ASSERT_LE(layout.stream ? layout.stream->shared_bytes() : layout.rows.shared_bytes(),
              GetParam().shared_bytes);
    ASSERT_LE(layout.weights.shared_bytes(), GetParam().shared_bytes);
    ASSERT_LE(layout.rows.warps * layout.rows.ring, fused::RowsPlan::kMostChunks);
  }
}

TEST(Compile, AnErrorCarriesTheCompilersMessage) {
  EXPECT_ERROR(DeviceError, jit::compile("int x = unheard_of;", 90), "unheard_of");
}

TEST(Compile, SaysWhenTheGpuIsUnknown) {
  EXPECT_EQ(jit::compiler_problem(90), "");
  EXPECT_TRUE(mentions(jit::compiler_problem(999), {"sm_999"}));
}

}  // namespace
}  // namespace hl::test
