// Feeds mutated files to each parser. Only hotloop's own errors may come out, and whatever is accepted must
// fit, round-trip and encode to finite numbers. Text must read the same in pieces of a few bytes, on the
// pool's threads, as in one piece. A seed always gives the same inputs.
#include <unistd.h>

#include <cmath>
#include <fstream>
#include <iostream>
#include <random>

#include "fuzz_models.hpp"
#include "hotloop/encoder.hpp"
#include "hotloop/error.hpp"
#include "read/contents.hpp"
#include "read/outcome.hpp"

namespace hl::test {
namespace {

using namespace std::string_literals;
using Inputs = std::vector<std::string>;

constexpr const char* kTraining =
    "x,when,kind,y\n1.5,2020-01-31,a,1\n,2021-06-01 12:00,b,2\n-3,2021-07-04,,1\n7,,a,2\n";

class Mutator {
 public:
  explicit Mutator(std::uint64_t seed) : random_(seed) {}

  std::size_t below(std::size_t end) { return random_() % end; }

  std::string mutate(std::string bytes) {
    const Inputs tokens{",",
                        ";",
                        "\t",
                        " ",
                        "\"",
                        "\n",
                        "\r",
                        "\0"s,
                        "#",
                        "-",
                        ".",
                        "0",
                        "9",
                        "e308",
                        "e-320",
                        "inf",
                        "NA",
                        "%",
                        "\xFF\xFF\xFF\xFF",
                        "\xE2\x82",
                        "99999999999999999999",
                        "[",
                        "(",
                        "null",
                        "sep=",
                        ":"};
    for (std::size_t edits = 1 + below(1 + below(4)); edits > 0; --edits) {
      const std::size_t at = below(bytes.size() + 1);
      const std::string& token = tokens[below(tokens.size())];
      switch (below(8)) {
        case 0:
          bytes.insert(at, token);
          break;
        case 1:
          bytes.erase(at, 1 + below(8));
          break;
        case 2: {
          const std::size_t from = below(bytes.size() + 1);
          bytes.insert(at, bytes.substr(from, below(40)));
          break;
        }
        case 3:
          if (below(4) == 0) bytes.resize(at);
          break;
        case 4:
          bytes.replace(at, token.size(), token);
          break;
        case 5:
          bytes.replace(at, 1, 1, static_cast<char>(below(256)));
          break;
        default:
          // Changing a digit keeps the syntax, and so reaches the checks behind it.
          if (const std::size_t digit = bytes.find_first_of("0123456789", at); digit != std::string::npos) {
            bytes.replace(digit, 1, below(4) == 0 ? token : std::to_string(below(10)));
          }
      }
    }
    return bytes;
  }

  ReadOptions options() {
    ReadOptions options;
    if (below(8) == 0) options.separator = ",; \t"[below(4)];
    if (below(8) == 0) options.decimal = ".,"[below(2)];
    if (below(8) == 0) options.header = below(2) == 0;
    if (below(8) == 0) options.skip_lines = below(4);
    if (below(8) == 0) options.numeric = {std::to_string(below(3))};
    if (below(8) == 0) options.categorical = {std::to_string(below(3))};
    if (below(16) == 0) options.encoding = std::array{"UTF-8", "UTF-16", "SHIFT_JIS", "CP1258"}[below(4)];
    if (below(8) == 0) options.missing = {"1"};
    return options;
  }

 private:
  std::mt19937_64 random_;
};

void insist(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

void apply_encoder(const Encoder& encoder, const Table& table) {
  const Tensor inputs = encoder.encode_inputs(table);
  insist(inputs.size(0) == table.rows(), "a row was lost");
  for (const float value : inputs.to_vector()) insist(std::isfinite(value), "a feature is not finite");
  (void)encoder.decode(Tensor::zeros({1, encoder.outputs()}, DType::F32, Device::cpu()));
  (void)encoder.encode(table);
}

void use_table(const Table& table) {
  for (const Column& column : table.columns()) {
    std::int64_t missing = 0;
    for (std::int64_t row = 0; row < table.rows(); ++row) missing += column.text(row).empty() ? 1 : 0;
    insist(missing == column.missing(), "missing cells were miscounted");
  }
  try {
    const Encoder encoder = Encoder::fit(table, {.target = table.columns().back().name(), .numeric_bins = 4});
    const std::string json = encoder.to_json();
    try {
      insist(Encoder::from_json(json).to_json() == json, "the JSON changed");
    } catch (const Error& error) {
      insist(false, error.what());
    }
    apply_encoder(encoder, table);
  } catch (const DataError&) {
    return;  // Many a table has nothing to learn from.
  }
}

void compare_pacings(const std::filesystem::path& path, Mutator& mutator) {
  const ReadOptions options = mutator.options();
  const io::Schema lone = lone_column();
  const io::Schema* const schema = mutator.below(5) == 0 ? &lone : nullptr;
  const io::Pacing pacing{1 + mutator.below(24), 1 + mutator.below(6)};
  insist(outcome(path, pacing, options, schema) == outcome(path, kOnePiece, options, schema),
         "the pieces changed the result");
}

struct Parser {
  const char* name;
  Inputs seeds;
};

std::vector<Parser> parsers(const std::string& json) {
  const std::string x = npy("<f4", "(3, 2)", raw<float>({1, 2, 3, NAN, 5, 7}));
  const std::string y = npy("<U1", "(3,)", raw<char32_t>({'a', 'b', 'a'}));
  return {{"csv",
           {kTraining, gzipped(kTraining),
            "sep=;\r\nTitle;;\r\n\r\na;b;c\r\n1,5;\"x\r\n\"\"y\";31.01.2020\r\n1.000,5 \x80;z;01.02.2020\r\n",
            "# a b c\n 1  2e3 3\n4 -inf 6\n7 8 1\n", "1.5,2020-01-31,a\n2,2020-02-01,b\n", "x\n1\n\n2\n",
            "a,b\n-0.12345678901234567,\"1,2\n3,4\n5,6\"\n12345678.5,\"\n\"\n# c\na,b\n7,x\n",
            "d|p\n\"Jan 5, 2020 1:02:03.5 PM +01:00\"|12%\n13/1/20|1%\n",
            utf16(u"\uFEFFa\tb\n1\t\U0001F600\n2\tx\n", false)}},
          {"npy",
           {x, gzipped(x), npy(">i2", "(2, 2, 2)", "0123456789abcdef", true),
            npy("<f2", "(3,2)", "0123456789ab"), npy("|b1", "()", "\1")}},
          {"npz",
           {zip({{"X.npy", x}, {"y.npy", y}}, Zip::Stored), zip({{"X.npy", x}, {"y.npy", y}}, Zip::Zip64),
            zip({{"a.npy", x}}, Zip::Deflated)}},
          {"idx",
           {"\0\0\x08\2\0\0\0\3\0\0\0\2abcdef"s, "\0\0\x0E\2\0\0\0\1\0\0\0\2abcdefghijklmnop"s,
            gzipped("\0\0\x0B\1\0\0\0\2abcd"s)}},
          {"json", {json}},
          {"safetensors", model_files()},
          {"sections", model_files()}};
}

void fuzz(std::uint64_t seed, std::int64_t runs, const std::filesystem::path& path) {
  std::ofstream(path, std::ios::binary) << kTraining;
  const Table training = read_table(path);
  const Encoder encoder = Encoder::fit(training, {.target = "y", .numeric_bins = 2});
  for (const Parser& parser : parsers(encoder.to_json())) {
    Mutator mutator(seed);
    std::int64_t refused = 0;
    for (std::int64_t run = 0; run < runs; ++run) {
      const std::string& intact = parser.seeds[mutator.below(parser.seeds.size())];
      const std::string input = parser.name == "sections"s ? intact : mutator.mutate(intact);
      std::filesystem::remove(path);  // Some file systems flush a file that is overwritten.
      std::ofstream(path, std::ios::binary) << input;
      if (parser.name == "csv"s) compare_pacings(path, mutator);
      try {
        if (parser.name == "json"s) {
          apply_encoder(Encoder::from_json(input), training);
        } else if (parser.name == "safetensors"s) {
          use_model_file(path);
        } else if (parser.name == "sections"s) {
          mutate_section(path, mutator.below(2),
                         [&](std::string json) { return mutator.mutate(std::move(json)); });
          use_model_file(path);
        } else if (mutator.below(5) == 0) {
          apply_encoder(encoder, encoder.read(path, mutator.options()));
        } else {
          use_table(read_table(path, mutator.options()));
        }
      } catch (const Error&) {
        ++refused;
      }
    }
    std::cout << parser.name << ": " << runs << " inputs, " << refused << " refused\n" << std::flush;
  }
}

}  // namespace
}  // namespace hl::test

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: hotloop-fuzz SEED RUNS\n";
    return 2;
  }
  const auto path = std::filesystem::temp_directory_path() / ("hotloop-fuzz-" + std::to_string(getpid()));
  std::cout << "A failing input is left in " << path.string() << '\n' << std::flush;
  hl::test::fuzz(std::stoull(argv[1]), std::stoll(argv[2]), path);
  std::filesystem::remove(path);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
