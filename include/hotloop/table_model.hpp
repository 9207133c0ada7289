// A model that takes a table's raw cells and answers in the user's labels or units.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <iosfwd>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "hotloop/encoder.hpp"
#include "hotloop/trainer.hpp"

namespace hl {

struct PredictOptions {
  Device device = Device::automatic();
  Executor executor = Executor::Auto;
  /// In fp32, every device and the exports agree up to rounding.
  Precision precision = Precision::FP32;
  /// Called between pieces of the work, on the calling thread. To abandon the call, throw from it.
  std::function<void()> on_progress{};
};

/// A measure is NaN for the other task, and for no rows.
struct Score {
  /// Those that have a target.
  std::int64_t rows = 0;
  /// Those among them whose label training never saw. They count as wrong.
  std::int64_t unseen = 0;
  double accuracy = 0.0;
  // In the target's units.
  double rmse = 0.0;
  double mae = 0.0;
};

/// One network, or an ensemble of several whose answers are averaged, behind one encoder. It is a handle,
/// like Sequential. Read its tables with `encoder().read`.
class TableModel {
 public:
  /// Throws ShapeError unless the network takes the encoder's features and gives its outputs.
  TableModel(Encoder encoder, Sequential network);
  /// Likewise. Throws ValueError unless there are 1 to 1,000 members.
  TableModel(Encoder encoder, std::vector<Sequential> members);
  /// `{a, b}` is an ensemble, and not one network that nests the two.
  TableModel(Encoder encoder, std::initializer_list<Sequential> members)
      : TableModel(std::move(encoder), std::vector(members)) {}

  /// The file is a model file, as of `save_model`, that also holds the encoder.
  [[nodiscard]] static TableModel load(const std::filesystem::path& path);
  void save(const std::filesystem::path& path) const;

  [[nodiscard]] const Encoder& encoder() const noexcept { return encoder_; }
  [[nodiscard]] std::int64_t members() const noexcept { return std::ssize(networks_); }
  [[nodiscard]] const Sequential& network(std::int64_t member = 0) const;

  /// fp32 [rows, outputs] on the CPU: logits, or the standardized target. An ensemble's logits are the
  /// logarithms of its members' mean probabilities.
  [[nodiscard]] Tensor outputs(const Table& table, const PredictOptions& options = {}) const;
  /// The members' standard deviation, fp32 [rows] on the CPU: of their predictions in the target's units, or
  /// of the probabilities that they give to the predicted class.
  [[nodiscard]] Tensor spread(const Table& table, const PredictOptions& options = {}) const;
  /// A label or a number for every row.
  [[nodiscard]] std::vector<std::string> predict(const Table& table,
                                                 const PredictOptions& options = {}) const;
  [[nodiscard]] Score evaluate(const Table& table, const PredictOptions& options = {}) const;
  [[nodiscard]] Score evaluate(const Table& table, Encoder::Rows rows,
                               const PredictOptions& options = {}) const;

 private:
  Encoder encoder_;
  std::vector<Sequential> networks_;
};

/// A TableModel if the file holds an encoder, and otherwise its network, on the CPU.
[[nodiscard]] std::variant<Sequential, TableModel> load_any_model(const std::filesystem::path& path);

/// Writes CSV: "prediction", an ensemble's "spread", and if wanted the probability of each class. A label
/// that a spreadsheet would run as a formula gets an apostrophe in front.
void write_predictions(std::ostream& out, const TableModel& model, const Table& table,
                       const PredictOptions& options = {}, bool probabilities = false);

/// Takes the next stretch of text, or throws.
using TextSink = std::function<void(std::string_view)>;

/// The same for a file or a pipe of any length, of which it holds only a part at a time. `notes` gets the
/// table's notes; if this throws, those on the rows so far.
void stream_predictions(const TextSink& sink, const TableModel& model, const std::filesystem::path& path,
                        const ReadOptions& reading, const PredictOptions& options, bool probabilities,
                        std::vector<std::string>& notes);

}  // namespace hl
