// Times reading one table and encoding it, and prints JSON. read_csv.py compares that with pandas.
#include <algorithm>
#include <fstream>
#include <iostream>
#include <numeric>
#include <optional>

#include "hotloop/encoder.hpp"
#include "timing.hpp"

namespace {

/// Unlike getrusage's figure, this is not inherited from the parent process.
std::int64_t peak_bytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  std::int64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

void measure(const char* path, const char* target) {
  std::optional<hl::Table> read;
  const double read_seconds = bench::seconds_of([&] { read = hl::read_table(path); });
  if (!read) return;
  const hl::Table& table = *read;
  const std::int64_t read_peak = peak_bytes();

  const hl::EncoderOptions options{.target = target};
  hl::Dataset data;
  const double encode_seconds =
      bench::seconds_of([&] { data = hl::Encoder::fit(table, options).encode(table); });
  const std::int64_t encode_peak = peak_bytes();

  std::vector<std::int64_t> fold(std::min<std::int64_t>(table.rows(), 32768));
  std::iota(fold.begin(), fold.end(), 0);
  const double fit_seconds = bench::median_seconds(0.02, [&](std::int64_t repeats) {
    while (repeats-- > 0) (void)hl::Encoder::fit(table, fold, options);
  });

  std::cout << "{\"rows\": " << table.rows() << ", \"read_seconds\": " << read_seconds
            << ", \"read_peak\": " << read_peak << ", \"encode_seconds\": " << encode_seconds
            << ", \"encode_peak\": " << encode_peak << ", \"fit_32k_seconds\": " << fit_seconds
            << ", \"tensor_bytes\": " << 4 * (data.inputs.numel() + data.targets.numel()) << "}\n";
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: hotloop-read-csv FILE TARGET\n";
    return 2;
  }
  measure(argv[1], argv[2]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
