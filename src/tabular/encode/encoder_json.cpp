// An encoder as JSON. Numbers are written with as many digits as it takes to read back the same bits.
#include <algorithm>
#include <array>

#include "formats/model/json.hpp"
#include "hotloop/error.hpp"
#include "tabular/encode/encoder_data.hpp"
#include "tabular/read/date.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace io {
namespace {

using Kind = Feature::Kind;
using Role = Schema::Role;
using Strings = std::vector<std::string>;

/// Version 2 adds weights, several targets and means of categories, and is written only for those.
constexpr int kVersion = 2;

// In the order of each enum.
constexpr std::array kKinds{"scaled", "sine", "missing", "equals", "mean"};
constexpr std::array kRoles{"unused", "input", "target", "weight"};
constexpr std::array kTypes{"numeric", "categorical", "date"};
constexpr std::array kOrders{"auto", "dmy", "mdy"};
constexpr std::array kNamings{"index", "header", "members"};
constexpr std::array kTasks{"auto", "classify", "regress"};

void require(bool holds, std::string_view problem) {
  if (!holds) throw DataError(text("the model's preprocessing is damaged: ", problem));
}

template <class Enum, std::size_t N>
const char* name_of(Enum value, const std::array<const char*, N>& names) {
  return names[static_cast<std::size_t>(value)];
}

template <class Enum, std::size_t N>
Enum read_enum(const Json& json, const std::array<const char*, N>& names) {
  const auto name = json.get<std::string>();
  const auto found = std::find(names.begin(), names.end(), name);
  require(found != names.end(), "the name " + quote(name) + " is unknown");
  return static_cast<Enum>(found - names.begin());
}

/// One of `allowed`, or 0 for an empty string.
char read_letter(const Json& json, std::string_view allowed) {
  const auto word = json.get<std::string>();
  require(word.size() <= 1 && allowed.find(word) != std::string_view::npos,
          "the mark " + quote(word) + " is unknown");
  return word[0];
}

const Json& read_list(const Json& json, const char* key) {
  require(json.at(key).is_array(), text(key, " is not a list"));
  return json.at(key);
}

bool all_differ(const Strings& words) {
  Dictionary seen;
  for (const std::string& word : words) seen.add(word);
  return seen.size() == std::ssize(words);
}

Json write_feature(const Feature& feature) {
  Json json{{"kind", name_of(feature.kind, kKinds)}};
  if (feature.kind == Kind::Equals) json["category"] = feature.category;
  if (feature.kind == Kind::Mean) json.update({{"categories", feature.categories}, {"means", feature.means}});
  if (feature.kind == Kind::Scaled || feature.kind == Kind::Sine) {
    json.update({{"shift", feature.shift}, {"scale", feature.scale}, {"fill", feature.fill}});
  }
  if (feature.kind == Kind::Scaled) json.update({{"low", feature.low}, {"high", feature.high}});
  return json;
}

Feature read_feature(const Json& json, ColumnType type, std::size_t column) {
  Feature feature{.kind = read_enum<Kind>(json.at("kind"), kKinds), .column = static_cast<int>(column)};
  if (feature.kind == Kind::Missing) return feature;
  require((feature.kind == Kind::Equals || feature.kind == Kind::Mean) == (type == ColumnType::Categorical) &&
              (feature.kind != Kind::Sine || type == ColumnType::Date),
          "a feature does not fit its column's type");
  if (feature.kind == Kind::Equals) {
    json.at("category").get_to(feature.category);
    return feature;
  }
  if (feature.kind == Kind::Mean) {
    json.at("categories").get_to(feature.categories);
    json.at("means").get_to(feature.means);
    require(!feature.means.empty() && feature.means.size() == feature.categories.size() &&
                all_differ(feature.categories) && std::ranges::all_of(feature.means, is_tame),
            "the means do not fit their categories");
    return feature;
  }
  json.at("shift").get_to(feature.shift);
  json.at("scale").get_to(feature.scale);
  json.at("fill").get_to(feature.fill);
  if (feature.kind == Kind::Scaled) {
    json.at("low").get_to(feature.low);
    json.at("high").get_to(feature.high);
  }
  require(is_tame(feature.shift) && feature.scale > 0 &&
              (feature.kind == Kind::Scaled || is_tame(feature.scale)) && is_tame(feature.fill) &&
              is_tame(feature.low) && is_tame(feature.high) && feature.low <= feature.high,
          "a feature's numbers are out of range");
  return feature;
}

Json write_entry(const Schema::Entry& entry) {
  const Format& format = entry.format;
  Json json{{"name", entry.name},
            {"role", name_of(entry.role, kRoles)},
            {"type", name_of(format.type, kTypes)},
            {"declared", format.declared},
            {"decimal", std::string(1, format.decimal)},
            {"grouped", format.grouped},
            {"unit", std::string(format.unit == 0 ? 0 : 1, format.unit)},
            {"date_order", name_of(format.date_order, kOrders)}};
  if (format.first_year != 0) json["first_year"] = format.first_year;
  return json;
}

std::optional<int> read_first_year(const Json& json) {
  if (!json.contains("first_year")) return std::nullopt;
  const Json& year = json.at("first_year");
  require(year.is_number_unsigned() && year >= 1 && year <= kLastFirstYear, "a first year is out of range");
  return year.get<int>();
}

Json write_profile(const Profile& profile) {
  return {{"missing", profile.missing},
          {"low", profile.low},
          {"high", profile.high},
          {"interquartile_range", profile.interquartile_range}};
}

std::optional<Profile> read_profile(const Json& column, ColumnType type) {
  if (!column.contains("profile")) return std::nullopt;
  const Json& json = column.at("profile");
  const Profile profile{json.at("missing").get<double>(), json.at("low").get<double>(),
                        json.at("high").get<double>(), json.at("interquartile_range").get<double>()};
  constexpr double kFarthestDate = 4e11;  // Past the year 9999.
  const double farthest = std::max(std::abs(profile.low), std::abs(profile.high));
  require(profile.low <= profile.high &&
              (type == ColumnType::Date ? farthest < kFarthestDate : is_tame(farthest)),
          "a column's range makes no sense");
  return profile;
}

Schema::Entry read_entry(const Json& json) {
  const Format format{.type = read_enum<ColumnType>(json.at("type"), kTypes),
                      .declared = json.at("declared").get<bool>(),
                      .decimal = read_letter(json.at("decimal"), ".,"),
                      .grouped = json.at("grouped").get<bool>(),
                      .unit = read_letter(json.at("unit"), "%$ELY"),
                      .date_order = read_enum<DateOrder>(json.at("date_order"), kOrders),
                      .first_year = read_first_year(json).value_or(0)};
  require(format.decimal != 0, "a column has no decimal mark");
  return {json.at("name").get<std::string>(), read_enum<Role>(json.at("role"), kRoles), format};
}

/// Those that are set, apart from `missing`.
Json write_options(const ReadOptions& options) {
  Json json = Json::object();
  if (options.separator) json["separator"] = std::string(1, *options.separator);
  if (options.decimal) json["decimal"] = std::string(1, *options.decimal);
  if (options.header) json["header"] = *options.header;
  if (options.skip_lines) json["skip_lines"] = *options.skip_lines;
  if (!options.categorical.empty()) json["categorical"] = options.categorical;
  if (!options.numeric.empty()) json["numeric"] = options.numeric;
  if (options.date_order != DateOrder::Auto) json["date_order"] = name_of(options.date_order, kOrders);
  if (!options.not_missing.empty()) json["not_missing"] = options.not_missing;
  if (options.first_year) json["first_year"] = *options.first_year;
  if (options.encoding) json["encoding"] = *options.encoding;
  return json;
}

ReadOptions read_options(const Json& json) {
  ReadOptions options{.categorical = json.value("categorical", Strings()),
                      .numeric = json.value("numeric", Strings()),
                      .date_order = read_enum<DateOrder>(json.value("date_order", Json("auto")), kOrders),
                      .not_missing = json.value("not_missing", Strings()),
                      .first_year = read_first_year(json)};
  const auto letter = [&](const char* key) -> std::optional<char> {
    if (!json.contains(key)) return std::nullopt;
    const auto word = json.at(key).get<std::string>();
    require(word.size() == 1, text("the ", key, " is not one character"));
    return word[0];
  };
  options.separator = letter("separator");
  options.decimal = letter("decimal");
  if (json.contains("header")) options.header = json.at("header").get<bool>();
  if (json.contains("encoding")) options.encoding = json.at("encoding").get<std::string>();
  if (json.contains("skip_lines")) {
    require(json.at("skip_lines").is_number_unsigned(), "skip_lines is not a count");
    options.skip_lines = json.at("skip_lines").get<std::int64_t>();
    require(options.skip_lines >= 0, "skip_lines is out of range");
  }
  return options;
}

void read_columns(const Json& json, EncoderData& encoder) {
  Strings names;
  for (const Json& column : read_list(json, "columns")) {
    const Schema::Entry& entry = encoder.schema.entries.emplace_back(read_entry(column));
    names.push_back(entry.name);
    if (entry.role != Role::Input) continue;
    Strings categories;
    for (const Json& recipe : read_list(column, "features")) {
      const Feature& feature =
          encoder.features.emplace_back(read_feature(recipe, entry.format.type, encoder.columns.size()));
      if (feature.kind == Kind::Equals || feature.kind == Kind::Missing)
        categories.push_back(feature.category);
    }
    require(!column.at("features").empty() && all_differ(categories),
            "the features of " + quote(entry.name) + " are absent or repeated");
    encoder.columns.push_back({entry.name, entry.format.type});
    encoder.profiles.push_back(read_profile(column, entry.format.type));
  }
  require(!encoder.columns.empty(), "there are no inputs");
  require(all_differ(names), "two columns have one name");
}

void read_target(const Json& json, EncoderData& encoder) {
  std::vector<Schema::Entry> targets;
  int weights = 0;
  for (const Schema::Entry& own : encoder.schema.entries) {
    if (own.role == Role::Target) targets.push_back(own);
    if (own.role == Role::Weight)
      require(++weights == 1 && own.format.type == ColumnType::Numeric,
              "the weights are not one numeric column");
  }
  for (const Json& own : json.contains("more") ? read_list(json, "more") : Json::array()) {
    const TargetColumn& more =
        encoder.more_targets.emplace_back(TargetColumn{own.at("name").get<std::string>(),
                                                       Task::Regress,
                                                       {},
                                                       own.at("mean").get<double>(),
                                                       own.at("deviation").get<double>()});
    const auto is_it = [&](const Schema::Entry& entry) {
      return entry.name == more.name && entry.format.type == ColumnType::Numeric;
    };
    require(encoder.more_targets.size() < kMaxTargets && std::erase_if(targets, is_it) == 1 &&
                json.at("task") == "regress" && is_tame(more.mean) && more.deviation > 0,
            "a further target makes no sense");
  }
  require(targets.size() == 1, "there is not exactly one target");
  const Schema::Entry& entry = targets[0];
  const bool numeric = entry.format.type == ColumnType::Numeric;

  TargetColumn& target = encoder.target;
  target.name = entry.name;
  target.task = read_enum<Task>(json.at("task"), kTasks);
  json.at("classes").get_to(target.classes);
  json.at("class_values").get_to(encoder.class_keys);
  json.at("mean").get_to(target.mean);
  json.at("deviation").get_to(target.deviation);
  const std::vector<double>& keys = encoder.class_keys;
  if (target.task == Task::Classify) {
    require(target.classes.size() >= 2 && all_differ(target.classes), "the classes are too few, or repeated");
    require(entry.format.type != ColumnType::Date && keys.size() == (numeric ? target.classes.size() : 0) &&
                std::ranges::adjacent_find(keys, std::greater_equal()) == keys.end(),
            "the classes do not fit their values");
  } else {
    require(target.task == Task::Regress && numeric && target.classes.empty() && keys.empty(),
            "the task does not fit the target");
  }
  require(is_tame(target.mean) && target.deviation > 0, "the target's scale is out of range");
}

EncoderData read_encoder(const Json& json) {
  const Json& version = json.at("version");
  require(version.is_number_unsigned() && version.get<std::uint64_t>() > 0, "it has no version");
  if (version.get<std::uint64_t>() > kVersion) {
    throw DataError(text("the model's preprocessing has version ", version.get<std::uint64_t>(),
                         ", and needs a newer hotloop"));
  }
  EncoderData encoder;
  encoder.schema.naming = read_enum<Naming>(json.at("naming"), kNamings);
  json.at("padded").get_to(encoder.schema.padded);
  encoder.schema.options = read_options(json.value("flags", Json::object()));
  json.at("missing").get_to(encoder.schema.options.missing);
  json.at("notes").get_to(encoder.notes);
  read_columns(json, encoder);
  read_target(json.at("target"), encoder);
  return encoder;
}

Json write_encoder(const EncoderData& encoder) {
  Json columns = Json::array();
  std::size_t input = 0;
  for (const Schema::Entry& entry : encoder.schema.entries) {
    columns.push_back(write_entry(entry));
    if (entry.role != Role::Input) continue;
    for (const Feature& feature : encoder.features_of(input))
      columns.back()["features"].push_back(write_feature(feature));
    if (const std::optional<Profile>& profile = encoder.profiles[input])
      columns.back()["profile"] = write_profile(*profile);
    ++input;
  }
  const TargetColumn& target = encoder.target;
  const bool has_weights = std::ranges::count(encoder.schema.entries, Role::Weight, &Schema::Entry::role) > 0;
  const bool has_means = std::ranges::count(encoder.features, Kind::Mean, &Feature::kind) > 0;
  Json json{{"version", has_weights || has_means || !encoder.more_targets.empty() ? kVersion : 1},
            {"naming", name_of(encoder.schema.naming, kNamings)},
            {"padded", encoder.schema.padded},
            {"missing", encoder.schema.options.missing},
            {"flags", write_options(encoder.schema.options)},
            {"notes", encoder.notes},
            {"columns", std::move(columns)},
            {"target",
             {{"task", name_of(target.task, kTasks)},
              {"classes", target.classes},
              {"class_values", encoder.class_keys},
              {"mean", target.mean},
              {"deviation", target.deviation}}}};
  for (const TargetColumn& more : encoder.more_targets)
    json["target"]["more"].push_back(
        {{"name", more.name}, {"mean", more.mean}, {"deviation", more.deviation}});
  return json;
}

}  // namespace
}  // namespace io

std::string Encoder::to_json() const { return io::write_encoder(*data_).dump(); }

Encoder Encoder::from_json(std::string_view json) {
  try {
    return Encoder(std::make_shared<const io::EncoderData>(io::read_encoder(io::Json::parse(json))));
  } catch (const io::Json::exception& error) {
    throw DataError("the model's preprocessing is damaged: " + io::reason_for(error));
  }
}

}  // namespace hl
