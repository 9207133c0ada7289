// Which GPUs hotloop takes, on machines that are only described.
#include "tensor/census.hpp"

#include "support/expect.hpp"

namespace hl::test {
namespace {

gpu::Properties card(int architecture) { return {.name = "Card", .architecture = architecture}; }

bool serves(const std::string& architectures, int architecture, int driver = 13000) {
  return !gpu::take_census({card(architecture)}, {architectures, 13020, driver}).usable.empty();
}

TEST(Census, MachineCodeServesLaterGpusOfItsFamily) {
  EXPECT_TRUE(serves("90", 90));
  EXPECT_TRUE(serves("75-real,80-real", 89));
  EXPECT_TRUE(serves("120-real", 121));
  EXPECT_TRUE(serves("100f", 103));
  EXPECT_TRUE(serves("90a", 90));
  EXPECT_TRUE(serves("all-major", 86));
  EXPECT_FALSE(serves("86", 80));
  EXPECT_FALSE(serves("90", 89));
  EXPECT_FALSE(serves("80-real", 90, 13020));
  EXPECT_FALSE(serves("100a", 103, 13020));
  EXPECT_FALSE(serves("100f", 120, 13020));
}

TEST(Census, PtxServesLaterGpusWhoseDriverIsAsNewAsTheToolkit) {
  EXPECT_TRUE(serves("75-real,80-real,90,120-real", 100, 13020));
  EXPECT_TRUE(serves("90-virtual", 90, 13030));
  EXPECT_FALSE(serves("90-virtual", 90, 13000));
  EXPECT_FALSE(serves("90", 120, 13000));
}

TEST(Census, SaysWhyItPassesOverAGpuAndWhatWouldHelp) {
  const auto why = [](const std::vector<gpu::Properties>& gpus, int driver) {
    const gpu::Census census = gpu::take_census(gpus, {"90", 13020, driver});
    EXPECT_TRUE(census.usable.empty());
    EXPECT_TRUE(census.passes_over);
    return census.why_none;
  };
  EXPECT_TRUE(mentions(why({card(86)}, 13020), {"Card", "8.6", "-DCMAKE_CUDA_ARCHITECTURES=86"}));
  EXPECT_TRUE(mentions(why({card(70)}, 13020), {"7.0", "needs 7.5"}));
  EXPECT_TRUE(mentions(why({card(120)}, 13000), {"12.0", "13.2", "update the driver", "ARCHITECTURES=120"}));
  EXPECT_TRUE(mentions(why({}, 12040), {"12.4", "CUDA 13", "update the driver"}));
  gpu::Properties virtual_gpu = card(90);
  virtual_gpu.has_memory_pools = false;
  EXPECT_TRUE(mentions(why({virtual_gpu}, 13020), {"Card", "memory pools"}));
}

TEST(Census, AMachineWithoutAGpuNeedsNoWarning) {
  for (const int driver : {0, 13000}) {
    const gpu::Census census = gpu::take_census({}, {"90", 13000, driver});
    EXPECT_FALSE(census.passes_over);
    EXPECT_TRUE(mentions(census.why_none, {driver == 0 ? "no NVIDIA driver" : "no GPU"}));
  }
}

TEST(Census, KeepsCudasNumbersAmongMixedGpus) {
  const gpu::Census census = gpu::take_census({card(75), card(90), card(90)}, {"90", 13000, 13000});
  EXPECT_EQ(census.usable, (std::vector<int>{1, 2}));
  EXPECT_TRUE(mentions(census.obstacles.at(0), {"7.5"}));
  EXPECT_EQ(census.why_none, "");
  EXPECT_FALSE(census.passes_over);
}

}  // namespace
}  // namespace hl::test
