// Plans each column from the first rows, then reads the file in one pass. If later cells belie a plan, those
// columns are surveyed to the end and the file is read again, so a type never depends on the order of rows.
#include <algorithm>
#include <numeric>

#include "io/table/column_builder.hpp"
#include "io/table/rounds.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

using Indices = std::vector<std::size_t>;

constexpr std::size_t kSurveyBytes = std::size_t{1} << 17;
constexpr std::int64_t kSurveyRows = 8;
/// Spellings remembered in all, so that a wide table does not pay for them in every column.
constexpr std::size_t kSpellings = std::size_t{1} << 18;

class CsvReader {
 public:
  explicit CsvReader(const Source& source)
      : source_(source), layout_(detect_layout(source)), tallies_(layout_.width) {}

  TableData read() {
    Indices all(layout_.width);
    std::iota(all.begin(), all.end(), 0);
    const bool whole = survey(all, Extent::Top);
    if (!whole) {
      // Which columns are empty decides the others' indices, so it has to be known first.
      Indices empty = all;
      std::erase_if(empty, [&](std::size_t i) { return tallies_[i].filled > 0 || is_named(i); });
      survey(empty);
    }
    choose_columns();
    std::vector<Plan> plans = plan();
    load(plans);

    if (!whole) {
      Indices surprised;
      for (std::size_t i = 0; i < kept_.size(); ++i) {
        if (builders_[i].surprised()) surprised.push_back(kept_[i]);
      }
      survey(surprised);
      if (const std::vector<Plan> better = plan(); better != plans) load(better);
    }
    return finish();
  }

 private:
  enum class Extent { Top, All };

  [[nodiscard]] bool is_named(std::size_t column) const {
    return !layout_.header.empty() && !layout_.header[column].empty();
  }

  /// Tallies these columns afresh, and says whether it came to the file's end.
  bool survey(const Indices& columns, Extent extent = Extent::All) {
    if (columns.empty()) return true;
    for (const std::size_t i : columns) tallies_[i] = {};
    Rounds rounds(source_, layout_, extent == Extent::Top ? Pacing{kSurveyBytes, 1} : source_.pacing);
    while (rounds.next()) {
      rounds.for_columns(columns.size(), [&](std::size_t i) {
        for (const DataRows& rows : rounds.pieces()) {
          for (std::size_t row = 0; row < rows.size(); ++row)
            tallies_[columns[i]].add(rows.cell(row, columns[i]), rows.line(row), source_.missing);
        }
      });
      if (extent == Extent::Top && rounds.rows() >= kSurveyRows) return rounds.ended();
    }
    return true;
  }

  /// For a model that matches by position, an empty column may be padding or an input that is always missing.
  [[nodiscard]] bool empty_columns_count(std::size_t filled) const {
    if (source_.schema == nullptr || !layout_.header.empty()) return false;
    const std::size_t all = source_.schema->entries.size();
    if (filled == all || (filled == all - 1 && source_.schema->padded)) return false;
    return layout_.width == all || layout_.width == all - 1;
  }

  void choose_columns() {
    for (std::size_t i = 0; i < layout_.width; ++i) {
      if (tallies_[i].filled > 0 || is_named(i)) kept_.push_back(i);
    }
    if (empty_columns_count(kept_.size())) {
      kept_.resize(layout_.width);
      std::iota(kept_.begin(), kept_.end(), 0);
    }
    table_.naming = layout_.header.empty() ? Naming::Index : Naming::Header;
    table_.padded = kept_.size() < layout_.width;
    table_.notes = layout_.notes;
    for (const std::size_t i : kept_) names_.push_back(is_named(i) ? layout_.header[i] : "");
    make_names_unique(names_, table_.notes);
    if (table_.padded && layout_.header.empty() && !kept_.empty() && kept_.back() >= kept_.size()) {
      table_.notes.emplace_back("Empty columns were left out, and are not counted in the others' indices.");
    }
  }

  [[nodiscard]] std::vector<Plan> plan() const {
    const Customs customs = find_customs(tallies_);
    const auto declared = declared_types(source_.options, names_);
    const auto entries = source_.schema != nullptr
                             ? entries_of(*source_.schema, names_, table_.naming, source_.path)
                             : std::vector<const Schema::Entry*>(names_.size());
    std::vector<Plan> plans;
    plans.reserve(kept_.size());
    for (std::size_t i = 0; i < kept_.size(); ++i) {
      plans.push_back(plan_column(tallies_[kept_[i]], customs, source_.options, declared[i],
                                  entries[i] != nullptr ? &entries[i]->format : nullptr));
    }
    return plans;
  }

  void load(const std::vector<Plan>& plans) {
    const auto spellings =
        static_cast<std::int32_t>(std::clamp<std::size_t>(kSpellings / layout_.width, 16, 1024));
    builders_.clear();
    builders_.reserve(plans.size());
    for (const Plan& plan : plans) builders_.emplace_back(source_, plan, spellings);

    // Cells are parsed piece by piece, and then join the table column by column, in the file's order.
    std::vector<std::vector<double>> parsed(source_.pacing.pieces);
    const auto values = [&](std::size_t piece, const DataRows& rows, std::size_t i) {
      return std::span(parsed[piece]).subspan(i * rows.size(), rows.size());
    };
    const Rounds::Prepare parse = [&](std::size_t piece, const DataRows& rows) {
      parsed[piece].resize(kept_.size() * rows.size());
      for (std::size_t i = 0; i < kept_.size(); ++i)
        builders_[i].parse(rows, kept_[i], values(piece, rows, i));
    };
    Rounds rounds(source_, layout_, source_.pacing);
    while (rounds.next(parse)) {
      rounds.for_columns(kept_.size(), [&](std::size_t i) {
        for (std::size_t piece = 0; const DataRows& rows : rounds.pieces())
          builders_[i].add(rows, kept_[i], values(piece++, rows, i));
      });
    }
    table_.rows = rounds.rows();
    skipped_ = rounds.skipped();
    lookalikes_ = rounds.lookalikes();
    suspect_line_ = rounds.suspect_line();
  }

  TableData finish() {
    if (skipped_ > 0)
      table_.notes.push_back(text("Comments and repeats of the header were skipped: ", skipped_, " in all."));
    if (lookalikes_ > 0) {
      table_.notes.push_back(text("Rows that equal the header were kept as data: ", lookalikes_,
                                  " in all. If files were joined, remove them."));
    }
    if (suspect_line_ > 0)
      table_.notes.push_back(text("The quoted cell that starts on line ", suspect_line_,
                                  " looks like rows; if it is, a quote is astray."));
    table_.columns.reserve(kept_.size());
    for (std::size_t i = 0; i < kept_.size(); ++i) {
      table_.columns.push_back(std::move(builders_[i]).finish(names_[i], table_.notes));
      table_.columns.back().named = is_named(kept_[i]);
    }
    return std::move(table_);
  }

  const Source& source_;
  Layout layout_;
  /// One for each column of the file.
  std::vector<Tally> tallies_;
  /// The file's columns that go into the table. The next two have an element for each of these.
  Indices kept_;
  std::vector<std::string> names_;
  std::vector<ColumnBuilder> builders_;
  std::int64_t skipped_ = 0;
  std::int64_t lookalikes_ = 0;
  std::int64_t suspect_line_ = 0;
  TableData table_;
};

}  // namespace

TableData read_csv(const Source& source) { return CsvReader(source).read(); }

}  // namespace hl::io
