// Tables from strings, and back.
#pragma once

#include <gmock/gmock.h>

#include <fstream>
#include <functional>

#include "contents.hpp"
#include "hotloop/encoder.hpp"
#include "support/expect.hpp"
#include "support/scratch.hpp"

namespace hl::test {

using namespace std::string_literals;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class TableTest : public testing::Test {
 protected:
  [[nodiscard]] fs::path file(const std::string& contents) const {
    fs::path path = folder_.path() / "case";
    fs::remove(path);
    std::ofstream(path, std::ios::binary) << contents;
    return path;
  }

  [[nodiscard]] Table read(const std::string& contents, const ReadOptions& options = {}) const {
    return read_table(file(contents), options);
  }

 private:
  ScratchFolder folder_;
};

/// "a=1|2 b='x'|'y' c=@2020-01-31|", where numbers are values rather than spellings, and "!" marks a problem.
inline std::string show(const Table& table) {
  std::ostringstream out;
  out.precision(15);
  for (const Column& column : table.columns()) {
    out << (out.tellp() > 0 ? " " : "") << column.name() << (column.problem().empty() ? "=" : "!=");
    for (std::int64_t row = 0; row < table.rows(); ++row) {
      if (row > 0) out << '|';
      if (column.text(row).empty()) continue;
      if (column.type() == ColumnType::Numeric) out << column.number(row);
      if (column.type() == ColumnType::Date) out << '@' << column.text(row);
      if (column.type() == ColumnType::Categorical) out << '\'' << column.text(row) << '\'';
    }
  }
  return out.str();
}

inline std::string lines(int count, const std::function<std::string(int)>& line) {
  std::string all;
  for (int i = 0; i < count; ++i) all += line(i) + "\n";
  return all;
}

/// The parts, with commas between.
template <class... Parts>
std::string cells(const Parts&... parts) {
  std::ostringstream out;
  out.precision(15);
  ((out << ',' << parts), ...);
  return out.str().substr(1);
}

}  // namespace hl::test
