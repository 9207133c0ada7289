// A table model as a C header. Users' text appears only in string literals.
#include "formats/export/c_header.hpp"

#include "formats/export/c_network.hpp"
#include "formats/export/c_source.hpp"
#include "hotloop/export.hpp"
#include "tabular/export/raw_columns.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

using io::c::literal;

constexpr const char* kFeature = R"(
enum { @_scaled, @_sine, @_absent, @_equals };
struct @_feature {
  int kind, column;
  double shift, scale, low, high, fill;
  const char *category;
  int first_spelling, spellings; /* Within @_spellings: the cells that count as the category. */
};
)";

constexpr const char* kEncode = R"(
static inline int @_is_missing(const double *numbers, int column) {
  const double x = numbers[column];
  for (const struct @_sentinel *s = @_sentinels; s->for_dates >= 0; ++s) {
    if (s->for_dates == @_number_is_date[column] && x >= s->value && x <= s->value) return 1;
  }
  return isnan(x);
}

static inline void @_encode(const double *numbers, const char *const *categories, float *input) {
  for (int i = 0; i < @_inputs; ++i) {
    const struct @_feature *f = &@_features[i];
    if (f->kind == @_equals) {
      const char *cell = categories[f->column];
      input[i] = 0.0f;
      for (int s = 0; s < f->spellings; ++s) {
        if (strcmp(cell ? cell : "", @_spellings[f->first_spelling + s]) == 0)
          input[i] = (float)@_values[f->first_spelling + s];
      }
    } else if (@_is_missing(numbers, f->column)) {
      input[i] = f->kind == @_absent ? 1.0f : (float)f->fill;
    } else {
      const double x = (numbers[f->column] - f->shift) * f->scale;
      const double clamped = x < f->low ? f->low : x > f->high ? f->high : x;
      input[i] = f->kind == @_absent ? 0.0f : (float)(f->kind == @_sine ? sin(x) : clamped);
    }
  }
}

/* Takes one row.
   numbers:    the columns in @_number_names. A missing cell is NAN. Those where @_number_is_date is 1 are
               dates, as seconds since 1970 UTC.
   categories: the columns in @_category_names, trimmed and in UTF-8. A missing cell is "" or NULL.
)";

constexpr const char* kClassify =
    R"(   Returns an index into @_classes, and fills `probabilities` (@_outputs of them) unless it is NULL. */
static inline int @_predict(const double *numbers, const char *const *categories, float *probabilities) {
  float input[@_inputs], output[@_outputs];
  int best = 0;
  @_encode(numbers, categories, input);
  @_forward(input, output);
  for (int i = 0; i < @_outputs; ++i) output[i] += (float)@_shift[i];
  for (int i = 1; i < @_outputs; ++i) best = output[i] > output[best] ? i : best;
  if (probabilities) {
    for (int i = 0; i < @_outputs; ++i) output[i] = (float)(@_scale * (double)output[i] + @_bias[i]);
    @_softmax(output, @_outputs, 0);
    memcpy(probabilities, output, sizeof output);
  }
  return best;
}
)";

constexpr const char* kRegress = R"(   Returns the prediction in the target's units. */
static inline double @_predict(const double *numbers, const char *const *categories) {
  float input[@_inputs], output[@_outputs];
  @_encode(numbers, categories, input);
  @_forward(input, output);
  return (double)output[0] * @_deviations[0] + @_means[0];
}
)";

constexpr const char* kRegressSeveral =
    R"(   Fills `predictions` (@_outputs of them) with the targets in @_target_names, in their units. */
static inline void @_predict(const double *numbers, const char *const *categories, double *predictions) {
  float input[@_inputs], output[@_outputs];
  @_encode(numbers, categories, input);
  @_forward(input, output);
  for (int i = 0; i < @_outputs; ++i) predictions[i] = (double)output[i] * @_deviations[i] + @_means[i];
}
)";

constexpr const char* kJoin = R"(
/* Gives the weighted mean of the members' answers, and their standard deviation, for each output. */
static inline void @_join(const float *input, float *output, double *spreads) {
  float answers[@_members][@_outputs];
  for (int m = 0; m < @_members; ++m) {
    @_networks[m](input, answers[m]);
    if (@_classifies) @_softmax(answers[m], @_outputs, 0);
  }
  for (int i = 0; i < @_outputs; ++i) {
    double mean = 0, squares = 0;
    for (int m = 0; m < @_members; ++m) mean += @_shares[m] * (double)answers[m][i];
    for (int m = 0; m < @_members; ++m) squares += @_shares[m] * pow((double)answers[m][i] - mean, 2);
    output[i] = (float)(@_classifies ? log(mean < 1.17549435e-38 ? 1.17549435e-38 : mean) : mean);
    spreads[i] = sqrt(squares);
  }
}

/* The ensemble as one network. A classifier gives the logarithms of the mean probabilities. */
static inline void @_forward(const float *input, float *output) {
  double spreads[@_outputs];
  @_join(input, output, spreads);
}
)";

constexpr const char* kSpreadOfClass = R"(
/* The standard deviation of the members' probabilities of the predicted class. */
static inline double @_spread(const double *numbers, const char *const *categories) {
  float input[@_inputs], output[@_outputs];
  double spreads[@_outputs];
  int best = 0;
  @_encode(numbers, categories, input);
  @_join(input, output, spreads);
  for (int i = 0; i < @_outputs; ++i) output[i] += (float)@_shift[i];
  for (int i = 1; i < @_outputs; ++i) best = output[i] > output[best] ? i : best;
  return spreads[best];
}
)";

constexpr const char* kSpread = R"(
/* The standard deviation of the members' predictions. */
static inline double @_spread(const double *numbers, const char *const *categories) {
  float input[@_inputs], output[@_outputs];
  double spreads[@_outputs];
  @_encode(numbers, categories, input);
  @_join(input, output, spreads);
  return spreads[0] * @_deviations[0];
}
)";

constexpr const char* kSpreadOfSeveral = R"(
/* Fills `spreads` (@_outputs of them) with the standard deviations of the members' predictions. */
static inline void @_spread(const double *numbers, const char *const *categories, double *spreads) {
  float input[@_inputs], output[@_outputs];
  @_encode(numbers, categories, input);
  @_join(input, output, spreads);
  for (int i = 0; i < @_outputs; ++i) spreads[i] *= @_deviations[i];
}
)";

/// Those that `values` lacks are 0.
std::string doubles(const std::string& name, std::vector<double> values, std::int64_t count) {
  values.resize(count);
  std::vector<std::string> items;
  items.reserve(values.size());
  for (const double value : values) items.push_back(literal(value));
  return io::c::array("double " + name, items);
}

/// The weights, and the function @_forward.
std::string forward(const TableModel& model) {
  std::vector<Sequential> networks;
  std::vector<std::string> functions;
  for (std::int64_t member = 0; member < model.members(); ++member) {
    networks.push_back(model.network(member));
    functions.push_back(text("@_member", member));
  }
  if (networks.size() == 1) return io::c::networks(networks, /*scales=*/true);
  return text(io::c::networks(networks, /*scales=*/true), "\nenum { @_members = ", networks.size(),
              ", @_classifies = ", model.encoder().target().task == Task::Classify ? 1 : 0, " };\n",
              doubles("@_shares", model.weights(), model.members()),
              "typedef void (*@_network)(const float *, float *);\n",
              io::c::array("@_network @_networks", functions), kJoin);
}

/// It ends with NULL, because C has no empty arrays.
std::string names(const std::string& name, const std::vector<std::string>& values) {
  std::vector<std::string> items;
  items.reserve(values.size() + 1);
  for (const std::string& value : values) items.push_back(literal(value));
  items.emplace_back("NULL");
  return io::c::array("char *const " + name, items);
}

/// What leads from the outputs to the answers.
std::string decoding(const TableModel& model) {
  const Encoder& encoder = model.encoder();
  const std::int64_t width = encoder.outputs();
  if (encoder.target().task == Task::Classify) {
    const Calibration& own = model.calibration();
    return text(names("@_classes", encoder.target().classes),
                "static const double @_scale = ", literal(own.scale), ";\n",
                doubles("@_shift", own.shift, width), doubles("@_bias", own.bias, width));
  }
  std::vector<std::string> targets;
  std::vector<double> means;
  std::vector<double> deviations;
  for (const TargetColumn& target : encoder.targets()) {
    targets.push_back(target.name);
    means.push_back(target.mean);
    deviations.push_back(target.deviation);
  }
  return names("@_target_names", targets) + doubles("@_means", means, width) +
         doubles("@_deviations", deviations, width);
}

std::string features(const Encoder& encoder, const io::RawColumns& raw) {
  using Kind = Feature::Kind;
  std::vector<std::string> items;
  std::vector<std::string> spellings;
  std::vector<std::string> values;
  for (const Feature& own : encoder.features()) {
    const std::vector<std::string>& cells = raw.spellings[items.size()];
    for (const double value : raw.values[items.size()]) values.push_back(literal(value));
    const char* of_number = own.kind == Kind::Missing ? "@_absent"
                            : own.kind == Kind::Sine  ? "@_sine"
                                                      : "@_scaled";
    std::string item =
        text("{", raw.is_category[own.column] ? "@_equals" : of_number, ", ", raw.place[own.column]);
    for (const double number : {own.shift, own.scale, own.low, own.high, own.fill})
      item += ", " + literal(number);
    items.push_back(text(item, ", ", literal(own.kind == Kind::Equals ? own.category : std::string()), ", ",
                         spellings.size(), ", ", cells.size(), "}"));
    spellings.insert(spellings.end(), cells.begin(), cells.end());
  }
  values.emplace_back("0");
  return names("@_spellings", spellings) + io::c::array("double @_values", values) +
         io::c::array("struct @_feature @_features", items);
}

/// Each list ends with an item that stands for nothing.
std::string dates_and_sentinels(const io::RawColumns& raw) {
  std::vector<std::string> marks;
  marks.reserve(raw.is_date.size() + 1);
  for (const bool is_date : raw.is_date) marks.emplace_back(is_date ? "1" : "0");
  marks.emplace_back("0");
  std::vector<std::string> values;
  values.reserve(raw.sentinels.size() + 1);
  for (const io::RawColumns::Sentinel& own : raw.sentinels)
    values.push_back(text("{", own.for_dates ? 1 : 0, ", ", literal(own.value), "}"));
  values.emplace_back("{-1, 0}");
  return text(io::c::array("int @_number_is_date", marks),
              "/* The values that the training declared as missing. */\n"
              "struct @_sentinel { int for_dates; double value; };\n",
              io::c::array("struct @_sentinel @_sentinels", values));
}

}  // namespace

void export_c_header(const TableModel& model, const std::filesystem::path& path, const std::string& prefix) {
  const io::RawColumns raw(model.encoder());
  const bool classifies = model.encoder().target().task == Task::Classify;
  const bool has_several = model.encoder().outputs() > 1;
  const char* predict = classifies ? kClassify : has_several ? kRegressSeveral : kRegress;
  const char* spread = classifies ? kSpreadOfClass : has_several ? kSpreadOfSeveral : kSpread;
  io::c::write_header(
      text("enum { @_numbers = ", raw.numbers.size(), ", @_categories = ", raw.categories.size(), " };\n",
           names("@_number_names", raw.numbers), dates_and_sentinels(raw),
           names("@_category_names", raw.categories), decoding(model), "\n", forward(model), kFeature,
           features(model.encoder(), raw), kEncode, predict, model.members() > 1 ? spread : ""),
      path, prefix);
}

}  // namespace hl
