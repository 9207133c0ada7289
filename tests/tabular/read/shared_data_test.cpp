// Public files that are not part of the project.
#include <nlohmann/json.hpp>

#include "fixture.hpp"

namespace hl::test {
namespace {

class SharedData : public TableTest {
 protected:
  void SetUp() override {
    if (!fs::exists(folder_)) GTEST_SKIP() << folder_ << " is absent";
  }
  [[nodiscard]] Table array(const std::string& name) const {
    return read_table(folder_ / "formats/npy" / name);
  }

  fs::path folder_ = HOTLOOP_SHARED_DATA;
};

std::vector<double> row_major(const Table& table) {
  std::vector<double> values;
  const std::vector<Column> columns = table.columns();
  for (std::int64_t row = 0; row < table.rows(); ++row) {
    for (const Column& column : columns) values.push_back(column.number(row));
  }
  return values;
}

TEST_F(SharedData, CsvSpectrum) {
  int files = 0;
  for (const fs::path& path : fs::directory_iterator(folder_ / "formats/csv-spectrum/csvs")) {
    SCOPED_TRACE(path);
    ++files;
    const auto expected = nlohmann::json::parse(
        std::ifstream(folder_ / "formats/csv-spectrum/json" / (path.stem() += ".json")));
    // Some of these put a word among numbers.
    ReadOptions options;
    for (const Column& column : read_table(path).columns()) {
      if (!column.problem().empty()) options.categorical.push_back(column.name());
    }
    const Table table = read_table(path, options);
    nlohmann::json actual;
    for (std::int64_t row = 0; row < table.rows(); ++row) {
      for (const Column& column : table.columns()) actual[row][column.name()] = column.text(row);
    }
    EXPECT_EQ(actual, expected);
  }
  EXPECT_GE(files, 11);
}

TEST_F(SharedData, Npyio) {
  for (const char* type : {"float32", "int8", "uint8", "uint16"}) {
    EXPECT_EQ(show(array("npyio/data_"s + type + "_2x3_corder.npy")), "0=0|3 1=1|4 2=2|5");
  }
  for (const char* type : {"float32", "float64", "int16"}) {
    EXPECT_EQ(show(array("npyio/data_"s + type + "_2x3_forder.npy")), "0=0|1 1=2|3 2=4|5");
  }
  for (const char* type : {"int32", "int64"}) {
    EXPECT_EQ(show(array("npyio/data_"s + type + "_6x1_corder.npy")), "0=0|1|2|3|4|5");
  }
  EXPECT_EQ(show(array("npyio/data_float64_scalar_corder.npy")), "0=42");
  EXPECT_EQ(show(array("npyio/nans_inf.npy")), "0=|-inf|0|inf");
  EXPECT_ERROR(DataError, array("npyio/data_float64_corder.npz"), "arr0.npy", "arr1.npy", "6", "2");
  EXPECT_ERROR(DataError, array("npyio/data_float64_forder.npz"), "arr0.npy", "arr1.npy", "6", "2");
}

TEST_F(SharedData, ThreeAxesFlattenInLogicalOrder) {
  for (const char* name :
       {"ndarray-npy/example_f64_big_endian_fortran.npy", "ndarray-npy/example_f64_big_endian_standard.npy",
        "npyio/data_float64_2x3x4_corder.npy"}) {
    const std::vector<double> values = row_major(array(name));
    ASSERT_EQ(values.size(), 24U);
    for (int i = 0; i < 24; ++i) EXPECT_EQ(values[i], i) << name;
  }
}

TEST_F(SharedData, Npyjs) {
  const auto records = nlohmann::json::parse(std::ifstream(folder_ / "formats/npy/npyjs/records.json"));
  for (const std::string name : {"10-float16", "65x65-float16", "4x4x4x4x4-float32"}) {
    const std::vector<double> values = row_major(array("npyjs/" + name + ".npy"));
    EXPECT_EQ(std::vector(values.end() - 5, values.end()),
              records.at("./data/" + name).get<std::vector<double>>());
  }
  EXPECT_EQ(show(array("npyjs/bool.npy")), "0=1|0");
  EXPECT_ERROR(DataError, array("npyjs/10-complex64.npy"), "complex");
  EXPECT_ERROR(DataError, array("npyjs/unicode.npy"), "text");
}

TEST_F(SharedData, Tables) {
  struct Case {
    const char* name;
    const char* target;
    std::int64_t rows;
    std::size_t inputs;
    std::int64_t classes;
  };
  for (const Case& c :
       {Case{"penguins.csv", "species", 344, 7, 3}, Case{"winequality-red.csv", "quality", 1599, 11, 6},
        Case{"letter-recognition.data", "0", 20000, 16, 26}, Case{"adult.data", "14", 32561, 14, 2}}) {
    SCOPED_TRACE(c.name);
    const Table table = read_table(folder_ / "tables" / c.name);
    EXPECT_THAT(table.notes(), IsEmpty());
    const Encoder encoder = Encoder::fit(table, {.target = c.target});
    EXPECT_EQ(encoder.columns().size(), c.inputs);
    EXPECT_EQ(encoder.outputs(), c.classes);
    const Dataset data = encoder.encode(table);
    EXPECT_EQ(data.rows(), c.rows);
    EXPECT_TRUE(encoder.encode_inputs(encoder.read(folder_ / "tables" / c.name)).to_vector() ==
                data.inputs.to_vector());
  }
}

TEST_F(SharedData, MnistImages) {
  const Table table = read_table(folder_ / "mnist/t10k-images-idx3-ubyte.gz");
  EXPECT_EQ(table.rows(), 10000);
  EXPECT_EQ(table.columns().size(), 784U);
}

}  // namespace
}  // namespace hl::test
