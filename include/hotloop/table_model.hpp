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
#include "hotloop/metrics.hpp"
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

/// What held-out rows have shown about a model's answers. See `calibrated` in table_training.hpp.
struct Calibration {
  /// How many there were; 0 if the model is not calibrated.
  std::int64_t rows = 0;
  /// Empty, or what is added to each class's logit to make the outputs, of which the largest is predicted.
  std::vector<double> shift{};
  // The probabilities are softmax(scale * outputs + bias). An empty bias is 0.
  double scale = 1.0;
  std::vector<double> bias{};
  /// For each numeric target, the sizes of its errors in ascending order.
  std::vector<std::vector<double>> residuals{};
};

/// One network, or an ensemble of several whose answers are averaged, behind one encoder. It is a handle,
/// like Sequential. Read its tables with `encoder().read`.
class TableModel {
 public:
  /// Throws ShapeError unless the network takes the encoder's features and gives its outputs.
  TableModel(Encoder encoder, Sequential network);
  /// Likewise. Throws ValueError unless there are 1 to 1,000 members.
  /// `weights` is empty, or has a positive number for each: its share of the average, in any unit.
  TableModel(Encoder encoder, std::vector<Sequential> members, std::vector<double> weights = {});
  /// `{a, b}` is an ensemble, and not one network that nests the two.
  TableModel(Encoder encoder, std::initializer_list<Sequential> members)
      : TableModel(std::move(encoder), std::vector(members)) {}

  /// The file is a model file, as of `save_model`, that also holds the encoder.
  [[nodiscard]] static TableModel load(const std::filesystem::path& path);
  void save(const std::filesystem::path& path) const;

  [[nodiscard]] const Encoder& encoder() const noexcept { return encoder_; }
  [[nodiscard]] std::int64_t members() const noexcept { return std::ssize(networks_); }
  [[nodiscard]] const Sequential& network(std::int64_t member = 0) const;
  /// One for each member. Their sum is 1.
  [[nodiscard]] const std::vector<double>& weights() const noexcept { return weights_; }
  [[nodiscard]] const Calibration& calibration() const noexcept { return calibration_; }
  /// The same networks under another calibration. Throws ValueError unless that fits the task.
  [[nodiscard]] TableModel with(Calibration calibration) const;

  /// fp32 [rows, outputs] on the CPU: logits, or the standardized target. An ensemble's logits are the
  /// logarithms of its members' mean probabilities. The largest is the predicted class.
  [[nodiscard]] Tensor outputs(const Table& table, const PredictOptions& options = {}) const;
  /// fp32 [rows, classes] on the CPU, calibrated if the model is. Throws ValueError unless it classifies.
  [[nodiscard]] Tensor probabilities(const Table& table, const PredictOptions& options = {}) const;
  /// For each numeric target, how far a prediction's conformal interval reaches to either side. At least
  /// the share `level` of rows like the held-out ones fall within it. Throws ValueError if those were too
  /// few.
  [[nodiscard]] std::vector<double> margins(double level) const;
  /// The members' standard deviation, fp32 [rows] on the CPU: of their predictions in the target's units, or
  /// of the probabilities that they give to the predicted class. Several targets make it [rows, targets].
  [[nodiscard]] Tensor spread(const Table& table, const PredictOptions& options = {}) const;
  /// A label or a number for every row. Several targets follow each other within a row.
  [[nodiscard]] std::vector<std::string> predict(const Table& table,
                                                 const PredictOptions& options = {}) const;
  /// On those of `rows` that have a target. Here and in `evaluate`, rows count by their weights if the table
  /// has the column that training took those from.
  [[nodiscard]] Answers answers(const Table& table, Encoder::Rows rows,
                                const PredictOptions& options = {}) const;
  [[nodiscard]] Score evaluate(const Table& table, const PredictOptions& options = {}) const;
  [[nodiscard]] Score evaluate(const Table& table, Encoder::Rows rows,
                               const PredictOptions& options = {}) const;

 private:
  Encoder encoder_;
  std::vector<Sequential> networks_;
  std::vector<double> weights_;
  Calibration calibration_;
};

/// A TableModel if the file holds an encoder, and otherwise its network, on the CPU.
[[nodiscard]] std::variant<Sequential, TableModel> load_any_model(const std::filesystem::path& path);

/// Writes CSV: "prediction", an ensemble's "spread", and if wanted the probability of each class. A label
/// that a spreadsheet would run as a formula gets an apostrophe in front. An `interval` above 0 is a level
/// as for `margins`, and adds "lower" and "upper". With several targets, each has its own, as in
/// "lower_NAME".
void write_predictions(std::ostream& out, const TableModel& model, const Table& table,
                       const PredictOptions& options = {}, bool probabilities = false, double interval = 0.0);

/// Takes the next stretch of text, or throws.
using TextSink = std::function<void(std::string_view)>;

/// The same for a file or a pipe of any length, of which it holds only a part at a time. `notes` gets the
/// table's notes; if this throws, those on the rows so far.
void stream_predictions(const TextSink& sink, const TableModel& model, const std::filesystem::path& path,
                        const ReadOptions& reading, const PredictOptions& options, bool probabilities,
                        std::vector<std::string>& notes, double interval = 0.0);

}  // namespace hl
