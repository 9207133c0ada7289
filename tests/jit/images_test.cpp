// The kernels of convolution and pooling compile for each kind of GPU.
#include "kernels/images/kernels.hpp"
#include "support/expect.hpp"

namespace hl::test {
namespace {

TEST(ImageKernels, CompileForWindowsUpToTheWidestChunk) {
  const auto compiles = [](const rows::Window& window, int filters, int architecture) {
    const std::string source = images::program_source(window, filters, architecture);
    return !jit::compile(source, architecture, jit::Math::Exact).empty();
  };
  EXPECT_TRUE(compiles({3, {21, 8, 3, 2}, {17, 10, 3, 2}}, 37, 80));
  EXPECT_TRUE(compiles({1, {5, 1, 1, 0}, {6, 1, 1, 0}}, 1, 120));
  EXPECT_TRUE(compiles({4, {9, 3, 2, 1}, {9, 3, 2, 1}}, 0, 90));
}

}  // namespace
}  // namespace hl::test
