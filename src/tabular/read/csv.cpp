// Plans each column from the first rows, then reads the file in one pass. If later cells belie a plan, those
// columns are surveyed to the end and the file is read again, so a type never depends on the order of rows.
// A file that is given out in parts has a model's types, and its plans are revised on the way.
#include <algorithm>
#include <numeric>
#include <set>

#include "tabular/read/column_builder.hpp"
#include "tabular/read/rounds.hpp"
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
      : source_(source),
        layout_(detect_layout(source)),
        tallies_(layout_.width),
        parsed_(source.pacing.pieces) {}

  TableData read() {
    Indices all(layout_.width);
    std::iota(all.begin(), all.end(), 0);
    const bool whole = survey(all, Extent::Top);
    const bool may_look_ahead = !whole && !(source_.each_part && source_.pipe);
    if (may_look_ahead) {
      // Which columns are empty decides the others' indices, so it has to be known first.
      Indices empty = all;
      std::erase_if(empty, [&](std::size_t i) { return tallies_[i].filled > 0 || is_named(i); });
      survey(empty);
    }
    choose_columns();
    if (source_.each_part) {
      if (may_look_ahead) survey(undecided());
      give_parts();
      return explain({});
    }

    const std::vector<Plan> plans = plan();
    load(plans);
    if (!whole) {
      survey(surprised());
      if (const std::vector<Plan> better = plan(); better != plans) load(better);
    }
    return explain(take_rows());
  }

 private:
  enum class Extent { Top, All };

  [[nodiscard]] bool is_named(std::size_t column) const {
    return !layout_.header.empty() && !layout_.header[column].empty();
  }

  void tally(const Rounds& rounds, const Indices& columns) {
    rounds.for_columns(columns.size(), [&](std::size_t i) {
      for (const DataRows& rows : rounds.pieces()) {
        for (std::size_t row = 0; row < rows.size(); ++row)
          tallies_[columns[i]].add(rows.cell(row, columns[i]), rows.line(row), source_.missing);
      }
    });
  }

  /// Tallies these columns afresh, and says whether it came to the file's end.
  bool survey(const Indices& columns, Extent extent = Extent::All) {
    if (columns.empty()) return true;
    for (const std::size_t i : columns) tallies_[i] = {};
    Rounds rounds(source_, layout_, extent == Extent::Top ? Pacing{kSurveyBytes, 1} : source_.pacing);
    while (rounds.next()) {
      tally(rounds, columns);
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
    table_.path = source_.path;
    table_.naming = layout_.header.empty() ? Naming::Index : Naming::Header;
    table_.padded = kept_.size() < layout_.width;
    for (const std::size_t i : kept_) names_.push_back(is_named(i) ? layout_.header[i] : "");
    make_names_unique(names_, layout_.notes);
    if (table_.padded && layout_.header.empty() && !kept_.empty() && kept_.back() >= kept_.size()) {
      layout_.notes.emplace_back("Empty columns were left out, and are not counted in the others' indices.");
    }
  }

  [[nodiscard]] std::vector<Plan> plan() const {
    const Customs customs = find_customs(tallies_);
    const auto declared = declared_types(source_.options, names_);
    const auto entries = entries_of(source_.schema, names_, table_.naming, source_.path);
    std::vector<Plan> plans;
    plans.reserve(kept_.size());
    for (std::size_t i = 0; i < kept_.size(); ++i) {
      plans.push_back(plan_column(tallies_[kept_[i]], customs, source_.options, declared[i],
                                  entries[i] != nullptr ? &entries[i]->format : nullptr));
    }
    return plans;
  }

  void start(const std::vector<Plan>& plans, std::int32_t spellings) {
    builders_.clear();
    builders_.reserve(plans.size());
    for (const Plan& plan : plans) builders_.emplace_back(source_, plan, spellings);
  }

  // Cells are parsed piece by piece, and then join the table column by column, in the file's order.
  std::span<double> values(std::size_t piece, const DataRows& rows, std::size_t i) {
    return std::span(parsed_[piece]).subspan(i * rows.size(), rows.size());
  }

  void parse(std::size_t piece, const DataRows& rows) {
    parsed_[piece].resize(kept_.size() * rows.size());
    for (std::size_t i = 0; i < kept_.size(); ++i) builders_[i].parse(rows, kept_[i], values(piece, rows, i));
  }

  void add(const Rounds& rounds) {
    rounds.for_columns(kept_.size(), [&](std::size_t i) {
      for (std::size_t piece = 0; const DataRows& rows : rounds.pieces())
        builders_[i].add(rows, kept_[i], values(piece++, rows, i));
    });
  }

  void load(const std::vector<Plan>& plans) {
    start(plans, static_cast<std::int32_t>(std::clamp<std::size_t>(kSpellings / layout_.width, 16, 1024)));
    Rounds rounds(source_, layout_, source_.pacing);
    while (rounds.next(std::bind_front(&CsvReader::parse, this))) add(rounds);
    row_notes_ = rounds.notes();
  }

  [[nodiscard]] Indices surprised() const {
    Indices columns;
    for (std::size_t i = 0; i < kept_.size(); ++i) {
      if (builders_[i].surprised()) columns.push_back(kept_[i]);
    }
    return columns;
  }

  /// The columns with cells that can be read in two ways, and none so far that show which.
  [[nodiscard]] Indices undecided() const {
    Indices columns = kept_;
    std::erase_if(columns, [&](std::size_t i) {
      return !tallies_[i].decimal.is_open() && !tallies_[i].order.is_open();
    });
    return columns;
  }

  void give_parts() {
    start(plan(), 0);
    source_.start_last_pass();
    Rounds rounds(source_, layout_, source_.pacing);
    for (bool first = true; rounds.next(std::bind_front(&CsvReader::parse, this)); first = false) {
      require_empty_padding(rounds);
      std::vector<ColumnBuilder> before = builders_;
      add(rounds);
      if (revise(rounds, first, before)) {
        builders_ = std::move(before);
        for (std::size_t piece = 0; const DataRows& rows : rounds.pieces()) parse(piece++, rows);
        add(rounds);
      }
      source_.each_part(take_rows());
    }
    if (rounds.rows() == 0) source_.each_part(take_rows());
    row_notes_ = rounds.notes();
  }

  /// Gives `builders` the plans that this round's surprises call for, and says whether any is new. Once cells
  /// that can be read in two ways have been given out, it is too late for another decimal mark or date order,
  /// and the cells that need one stay faults. In a pipe, any earlier round may have held such cells.
  bool revise(const Rounds& rounds, bool first, std::vector<ColumnBuilder>& builders) {
    Indices columns = surprised();
    if (!source_.pipe) std::erase_if(columns, [&](std::size_t i) { return !surveyed_.insert(i).second; });
    if (columns.empty()) return false;
    source_.pipe ? tally(rounds, columns) : static_cast<void>(survey(columns));

    const auto may_change = [&](const Dispute& dispute) {
      return first || (!source_.pipe && (dispute.line == 0 || dispute.line > rounds.lines_above()));
    };
    bool revised = false;
    std::vector<Plan> plans = plan();
    for (std::size_t i = 0; i < plans.size(); ++i) {
      if (!std::ranges::binary_search(columns, kept_[i]) || plans[i] == builders[i].plan()) continue;
      const Format& old = builders[i].plan().format;
      const Tally& seen = tallies_[kept_[i]];
      if (plans[i].format.decimal != old.decimal && !may_change(seen.decimal)) continue;
      if (plans[i].format.date_order != old.date_order && old.date_order != DateOrder::Auto &&
          !may_change(seen.order))
        continue;
      builders[i].change_plan(std::move(plans[i]));
      revised = true;
    }
    return revised;
  }

  /// A pipe is not searched to its end for empty columns, and without a header they decide the others'
  /// places.
  void require_empty_padding(const Rounds& rounds) const {
    if (!table_.padded || !layout_.header.empty()) return;
    for (std::size_t i = 0; i < layout_.width; ++i) {
      if (std::ranges::binary_search(kept_, i)) continue;
      for (const DataRows& rows : rounds.pieces()) {
        for (std::size_t row = 0; row < rows.size(); ++row) {
          if (rows.cell(row, i).empty()) continue;
          throw file_error(source_.path, text("line ", rows.line(row),
                                              " fills a column that was left out as empty; "
                                              "add a header, or name a file in place of the pipe"));
        }
      }
    }
  }

  TableData take_rows() {
    TableData table = table_;
    table.columns.reserve(kept_.size());
    for (std::size_t i = 0; i < kept_.size(); ++i) {
      table.columns.push_back(builders_[i].take(names_[i]));
      table.columns.back().named = is_named(kept_[i]);
      table.rows = table.columns.back().rows;
    }
    return table;
  }

  [[nodiscard]] TableData explain(TableData table) const {
    table.notes = layout_.notes;
    std::ranges::copy(row_notes_, std::back_inserter(table.notes));
    Dictionary missing_numbers;
    for (const ColumnBuilder& builder : builders_) missing_numbers.add(builder.missing_spelling());
    ColumnNotes notes;
    for (std::size_t i = 0; i < kept_.size(); ++i) builders_[i].explain(names_[i], missing_numbers, notes);
    notes.append_to(table.notes);
    return table;
  }

  const Source& source_;
  Layout layout_;
  /// One for each column of the file.
  std::vector<Tally> tallies_;
  /// The file's columns that go into the table. The next two have an element for each of these.
  Indices kept_;
  std::vector<std::string> names_;
  std::vector<ColumnBuilder> builders_;
  /// The values of each piece in a round.
  std::vector<std::vector<double>> parsed_;
  std::vector<std::string> row_notes_;
  /// The columns that `revise` has surveyed to the file's end.
  std::set<std::size_t> surveyed_;
  /// Without columns or notes.
  TableData table_;
};

}  // namespace

TableData read_csv(const Source& source) { return CsvReader(source).read(); }

}  // namespace hl::io
