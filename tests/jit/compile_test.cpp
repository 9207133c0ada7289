// The fused kernels compile for each kind of GPU, and their layouts fit it. Neither needs a GPU.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <future>

#include "fused/source.hpp"
#include "kernels/custom/custom.hpp"
#include "kernels/jit/compiler.hpp"
#include "support/expect.hpp"
#include "support/scratch.hpp"
#include "support/targets.hpp"

namespace hl::test {
namespace {

constexpr std::array<fused::Hardware, 4> kGpus{{{80, 108, 163 * 1024, false},
                                                {86, 28, 99 * 1024, false},
                                                {90, 132, 227 * 1024, true, 8},
                                                {120, 170, 99 * 1024, true, 8}}};

HOTLOOP_FUNCTION(
    Ripple, float height = 0.5F; float value(float x) const { return x + height * std::sin(x);
    } float derivative(float x, float /*y*/) const { return 1.0F + height * std::cos(x); });
HOTLOOP_FUNCTION(
    Quartic,
    float value(float output, float target) const { return std::pow(output - target, 4.0F);
    } float derivative(float output, float target) const { return 4.0F * std::pow(output - target, 3.0F); });

HOTLOOP_FUNCTION(Signum, static constexpr int kSlots = 1; float kept = 0.9F;
  void update(hl::UpdateStep step, float gradient, float& weight, float* state) const {
    state[0] = std::lerp(gradient, state[0], kept);
    weight -= step.lr * std::copysign(1.0F, state[0]);
  });

template <class F>
Custom custom_of(const F& function) {
  return Custom::of(detail::Function::of(function));
}

/// With `rich`, each hidden level also has a norm and a Dropout.
fused::Model model_of(const Shape& widths, const AnyLoss& loss, bool rich = false) {
  fused::Model model{.rule = math::Adam{}, .schedule = math::Cosine{}, .averages = rich};
  model.set_loss(loss);
  fused::Network& network = model.network;
  const std::array<AnyActivation, 3> activations{math::ReLU{}, math::GELU{}, custom_of(Ripple{})};
  const auto layers = static_cast<int>(widths.size()) - 1;
  for (int level = 0; level <= layers; ++level) {
    network.layers = level;
    network.widths[level] = static_cast<int>(widths[level]);
    if (level == 0 || level == layers) continue;
    model.add(fused::Op::Activation, activations[level % 3], level % 3 == 0 ? 0 : 1);
    if (!rich) continue;
    model.add(fused::Op::RowFunction, AnyRowFunction(math::Normalize{}), 1, layers + network.vectors);
    network.vector_level[network.vectors++] = level;
    model.add(fused::Op::Dropout, fused::SeededDropout{});
  }
  return model;
}

fused::Layout layout_of(const fused::Model& model, bool trains, std::int64_t batch,
                        const fused::Hardware& gpu) {
  const std::optional<fused::Layout> layout = fused::choose_layout(model, trains, batch, gpu);
  if (!layout) throw Error("no layout fits");
  return *layout;
}

class CompileTest : public testing::TestWithParam<fused::Hardware> {
 protected:
  static std::string compiled(const fused::Sources& sources) {
    std::string code = jit::compile(sources.pass, GetParam().architecture, jit::Math::Fast);
    code += jit::compile(sources.rest, GetParam().architecture, jit::Math::Fast);
    // For a kernel that calls into the driver, the driver reserves a stack for every thread the GPU can hold.
    EXPECT_EQ(code.find("__cuda_syscall"), std::string::npos);
    return code;
  }

  static void expect_compiles(const fused::Model& model, bool trains, std::int64_t batch, DType inputs) {
    const bool labels = trains && takes_labels(model.loss);
    const fused::Layout layout = layout_of(model, trains, batch, GetParam());
    const fused::DataFormat format{inputs, inputs == DType::U8, labels ? DType::I32 : DType::F32,
                                   model.averages};
    const std::string code = compiled(fused::program_sources(model, layout, format, GetParam()));
    EXPECT_TRUE(code.starts_with("\177ELF"));
    EXPECT_NE(code.find(batch > 10000 ? "fused_stream" : "fused_rows"), std::string::npos);
  }

  ScratchFolder cache_;
  ScopedVariable cache_variable_{"XDG_CACHE_HOME", cache_.path().c_str()};
};
INSTANTIATE_TEST_SUITE_P(, CompileTest, testing::ValuesIn(kGpus),
                         [](const auto& gpu) { return std::to_string(gpu.param.architecture); });

TEST_P(CompileTest, TheRowsSchedule) {
  expect_compiles(model_of({300, 200, 171, 10}, math::SoftCrossEntropy{}, /*rich=*/true), true, 100,
                  DType::U8);
  expect_compiles(model_of({7, 33, 2}, math::MSE{}), false, 100, DType::BF16);
}

TEST_P(CompileTest, TheStreamSchedule) {
  expect_compiles(model_of({7, 33, 20, 2}, custom_of(Quartic{})), true, 100000, DType::F32);
  expect_compiles(model_of({8, 20, 5}, math::CrossEntropy{}), false, 100000, DType::U8);
}

TEST(Compile, TheStreamWithARingOfWeights) {
  const ScratchFolder cache;
  const ScopedVariable variable("XDG_CACHE_HOME", cache.path().c_str());
  const fused::Hardware hopper = kGpus[2];
  const fused::Model model = model_of({7, 400, 370, 2}, math::MSE{});
  const fused::Sources sources = fused::program_sources(model, layout_of(model, true, 100000, hopper),
                                                        {DType::F32, false, DType::F32, false}, hopper);
  EXPECT_NE(jit::compile(sources.pass, 90, jit::Math::Fast).find("fused_stream"), std::string::npos);
  EXPECT_NE(jit::compile(sources.rest, 90, jit::Math::Fast).find("fused_stream_gradient"), std::string::npos);
}

TEST_P(CompileTest, ClippingWithAUsersRule) {
  fused::Model model = model_of({7, 33, 20, 2}, math::MSE{});
  model.rule = custom_of(Signum{});
  model.clips = true;
  model.network.bias_group[1] = 2;
  const auto in_population = fused::choose_population_layout(model, true, 100, GetParam());
  if (!in_population) FAIL() << "no layout fits";
  for (const fused::Layout& layout : {layout_of(model, true, 100000, GetParam()), *in_population}) {
    const fused::Sources sources =
        fused::program_sources(model, layout, {DType::F32, false, DType::F32, false}, GetParam());
    EXPECT_NE(jit::compile(sources.rest, GetParam().architecture, jit::Math::Fast).find("fused_apply"),
              std::string::npos);
  }
}

TEST_P(CompileTest, ExpandedInputs) {
  const fused::Model model = model_of({23, 20, 2}, math::MSE{});
  const auto in_population = fused::choose_population_layout(model, true, 100, GetParam());
  if (!in_population) FAIL() << "no layout fits";
  for (const fused::Layout& layout : {layout_of(model, true, 100000, GetParam()), *in_population}) {
    const fused::Sources sources = fused::program_sources(
        model, layout, {DType::F32, false, DType::F32, false, /*expands=*/true}, GetParam());
    EXPECT_TRUE(compiled(sources).starts_with("\177ELF"));
  }
}

TEST_P(CompileTest, APopulation) {
  for (const bool trains : {true, false}) {
    const fused::Model model = model_of({7, 33, 20, 2}, math::CrossEntropy{});
    const auto layout = fused::choose_population_layout(model, trains, 100, GetParam());
    if (!layout) FAIL() << "no layout fits";
    const std::string code =
        compiled(fused::program_sources(model, *layout, {DType::F32, false, DType::I32, false}, GetParam()));
    EXPECT_NE(code.find(trains && GetParam().architecture == 90 ? "fused_resident" : "fused_rows"),
              std::string::npos);
    EXPECT_EQ(code.find("fused_validate") != std::string::npos, trains);
  }
}

TEST_P(CompileTest, UsersStructs) {
  const auto code_of = [](const Custom& own, bool is_loss) {
    return jit::compile(custom::program_source(*own.function, is_loss), GetParam().architecture,
                        jit::Math::Exact);
  };
  EXPECT_NE(code_of(custom_of(Ripple{}), false).find("backward_bf16"), std::string::npos);
  EXPECT_NE(code_of(custom_of(Quartic{}), true).find("custom_loss"), std::string::npos);
  EXPECT_NE(code_of(custom_of(Signum{}), false).find("custom_update"), std::string::npos);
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
        layout_of(model_of(widths, trial % 3 == 0 ? AnyLoss(math::CrossEntropy{}) : math::MSE{}),
                  trial % 3 < 2, std::int64_t{1} << random.integer(0, 18), GetParam());
    SCOPED_TRACE(to_string(widths));
    ASSERT_LE(layout.stream ? layout.stream->shared_bytes() : layout.rows.shared_bytes(),
              GetParam().shared_bytes);
    if (const auto& stream = layout.stream; stream && stream->learners > 0) {
      // A group that asked for more registers than the others give up would wait for ever.
      ASSERT_LE(stream->warps * stream->carrier_registers() + stream->learners * stream->learner_registers(),
                stream->all_warps() * stream->registers_at_launch());
    }
    ASSERT_LE(layout.weights.shared_bytes(), GetParam().shared_bytes);
    ASSERT_LE(layout.rows.warps * layout.rows.ring, fused::RowsPlan::kMostChunks);
  }
}

TEST(Layout, UsesNoLargerClusterThanTheGpuHasRoomFor) {
  const fused::Model model = model_of({784, 512, 512, 10}, math::CrossEntropy{});
  for (const int largest : {1, 2, 4, 8}) {
    const fused::Hardware gpu{90, 132, 227 * 1024, true, largest};
    EXPECT_EQ(layout_of(model, true, 16, gpu).rows.cluster, largest);
  }
}

TEST(Layout, CountsAReportFromEachWarpInEachSlab) {
  const auto reports = [](const Shape& widths, std::int64_t batch, std::int64_t rows) {
    fused::Arguments arguments{};
    arguments.batching.batch = arguments.batching.rows = rows;
    layout_of(model_of(widths, math::MSE{}), true, batch, kGpus[2]).count_parts(arguments, kGpus[2]);
    return arguments.loss_count;
  };
  EXPECT_EQ(reports({7, 20, 2}, 64, 0), 0);
  EXPECT_EQ(reports({32, 256, 256, 1}, 16384, 16384), 2 * 128 * 4);
  EXPECT_EQ(reports({32, 256, 256, 1}, 3 * 16384, 3 * 16384), 3 * 128 * 8);
}

TEST(Layout, DividesTheStreamsWarpsByTheNetworkAndTheBatch) {
  const auto groups_of = [](const Shape& widths, std::int64_t batch) {
    const auto plan = fused::choose_stream(model_of(widths, math::MSE{}).network, true, batch,
                                           {90, 132, 227 * 1024, true, 8});
    return plan ? std::pair(plan->warps / 4, plan->learners / 4) : std::pair(0, 0);
  };
  EXPECT_EQ(groups_of({7, 20, 12}, 33000), std::pair(4, 1));
  EXPECT_EQ(groups_of({32, 64, 64, 64, 3}, 25000), std::pair(3, 1));
  EXPECT_EQ(groups_of({32, 64, 64, 64, 3}, 32768), std::pair(2, 1));
  EXPECT_EQ(groups_of({3, 64, 64, 64, 64, 64, 64, 1}, 25000), std::pair(1, 1));
  EXPECT_EQ(groups_of({32, 128, 128, 128, 1}, 33000), std::pair(1, 2));
  EXPECT_EQ(groups_of({32, 128, 128, 128, 1}, 16384), std::pair(1, 2));
  EXPECT_EQ(groups_of({32, 128, 128, 128, 1}, 8192), std::pair(1, 0));
  EXPECT_EQ(groups_of({32, 128, 128, 128, 1}, 3072), std::pair(0, 0));
  EXPECT_EQ(groups_of({32, 512, 512, 512, 1}, 3072), std::pair(1, 0));
  EXPECT_EQ(groups_of({32, 256, 256, 256, 1}, 8192), std::pair(1, 0));
  EXPECT_EQ(groups_of({32, 256, 256, 256, 1}, 16384), std::pair(1, 0));
  EXPECT_EQ(groups_of({32, 256, 256, 256, 1}, 33000), std::pair(2, 0));
  EXPECT_EQ(groups_of({32, 600, 600, 600, 1}, 33000), std::pair(0, 0));
}

HL_SUITE(HardwareTest, gpu_alone());

TEST_P(HardwareTest, AWholeHopperHasRoomForClustersOfEight) {
  const ScopedVariable native("HOTLOOP_PORTABLE", nullptr);
  const fused::Hardware gpu = fused::Hardware::of(device());
  if (gpu.architecture != 90 || gpu.multiprocessors < 100) GTEST_SKIP() << "Needs a whole H100 or H200.";
  EXPECT_EQ(gpu.largest_cluster, 8);
  const ScopedVariable portable("HOTLOOP_PORTABLE", "1");
  EXPECT_EQ(fused::Hardware::of(device()).largest_cluster, 1);
}

HOTLOOP_FUNCTION(Everything, std::int32_t order = 2;
  float value(float x) const { return std::isfinite(x) && !std::signbit(x) ? std::lerp(std::acosh(x), std::tgamma(x), 0.5F) : NAN; }
  float derivative(float x, float y) const { return std::isnan(y) ? INFINITY : std::remainder(x, float(M_PI)) + powf(std::rint(x), float(order)); });

TEST(Compile, AUsersStructSeesCmath) {
  const std::string source = custom::program_source(*custom_of(Everything{}).function, false);
  EXPECT_TRUE(jit::compile(source, 90, jit::Math::Exact).starts_with("\177ELF"));
}

TEST(Compile, FindsNvrtcsBuiltins) {
  const ScratchFolder cache;
  const ScopedVariable empty_cache("XDG_CACHE_HOME", cache.path().c_str());
  EXPECT_TRUE(jit::compile("__global__ void kernel() {}", 90, jit::Math::Exact).starts_with("\177ELF"));
}

// NVRTC would take them in a process's first compile, which this is under ctest. A pipe holds it in
// mid-parse.
TEST(Compile, LeavesTheSignalHandlersAlone) {
  const ScratchFolder folder;
  const std::string pipe = folder.path() / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  const ScopedVariable empty_cache("XDG_CACHE_HOME", folder.path().c_str());
  const auto handler = [] {
    struct sigaction now{};
    sigaction(SIGTERM, nullptr, &now);
    return now.sa_handler;
  };
  const auto ours = handler();
  auto compiled = std::async(std::launch::async,
                             [&] { return jit::compile("#include \"" + pipe + "\"", 90, jit::Math::Exact); });
  int looks = 0;
  while (compiled.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready) {
    const int end = open(pipe.c_str(), O_WRONLY | O_NONBLOCK);
    if (end < 0) continue;
    ++looks;
    EXPECT_EQ(handler(), ours);
    close(end);
  }
  EXPECT_GT(looks, 0);
}

TEST(Compile, AnErrorCarriesTheCompilersMessage) {
  EXPECT_ERROR(DeviceError, jit::compile("int x = unheard_of;", 90, jit::Math::Exact), "unheard_of");
}

TEST(Compile, SaysWhenTheGpuIsUnknown) {
  EXPECT_EQ(jit::compiler_problem(90), "");
  EXPECT_TRUE(mentions(jit::compiler_problem(999), {"sm_999"}));
}

}  // namespace
}  // namespace hl::test
