#include "tabular/model/table_file.hpp"

#include <algorithm>

#include "formats/model/members.hpp"

namespace hl {
namespace io {
namespace {

constexpr const char* kWeightsSection = "weights";
constexpr const char* kCalibrationSection = "calibration";

Calibration calibration_in(const Json& json) {
  Calibration own{.rows = count_in(json.at("rows"))};
  json.at("shift").get_to(own.shift);
  json.at("scale").get_to(own.scale);
  json.at("bias").get_to(own.bias);
  json.at("residuals").get_to(own.residuals);
  return own;
}

}  // namespace

void put_table_model(Archive& archive, const TableModel& model) {
  std::vector<Sequential> networks;
  networks.reserve(model.members());
  for (std::int64_t member = 0; member < model.members(); ++member) networks.push_back(model.network(member));
  const Json encoder = parse_json(model.encoder().to_json());
  put_models(archive, networks, {{"encoder", encoder}});
  const bool has_weights = std::ranges::min(model.weights()) != std::ranges::max(model.weights());
  if (has_weights) archive.put(kWeightsSection, model.weights());
  const Calibration& own = model.calibration();
  const bool changes_answers = own.scale != 1 || !own.shift.empty() || !own.bias.empty();
  if (own.rows > 0 || changes_answers || !own.residuals.empty()) {
    archive.put(kCalibrationSection, {{"rows", own.rows},
                                      {"shift", own.shift},
                                      {"scale", own.scale},
                                      {"bias", own.bias},
                                      {"residuals", own.residuals}});
  }
  if (has_weights || changes_answers || encoder["version"] != 1) archive.require_version(2);
}

TableModel get_table_model(const Archive& archive) {
  const Json members = members_in(archive);
  if (!members[0].contains("encoder"))
    throw file_error(archive.path(), "holds a network that was not trained on a table, and names no columns");
  return blaming(archive.path(), [&] {
    for (std::size_t i = 1; i < members.size(); ++i) {
      if (members[i].contains("encoder")) throw ValueError("more than one member has an encoder");
    }
    const std::vector<Sequential> networks = get_models(archive, Device::cpu());
    std::vector<double> weights;
    if (archive.has(kWeightsSection)) archive.get(kWeightsSection).get_to(weights);
    const Calibration calibration =
        archive.has(kCalibrationSection) ? calibration_in(archive.get(kCalibrationSection)) : Calibration();
    try {
      const TableModel model(Encoder::from_json(members[0]["encoder"].dump()), networks, weights);
      return model.with(calibration);
    } catch (const DataError& error) {
      throw file_error(archive.path(), error.what());
    }
  });
}

}  // namespace io

TableModel TableModel::load(const std::filesystem::path& path) {
  return io::get_table_model(io::Archive(path));
}

std::variant<Sequential, TableModel> load_any_model(const std::filesystem::path& path) {
  const io::Archive archive(path);
  if (io::members_in(archive)[0].contains("encoder")) return io::get_table_model(archive);
  return io::get_model(archive, Device::cpu());
}

void TableModel::save(const std::filesystem::path& path) const {
  io::Archive archive;
  io::put_table_model(archive, *this);
  archive.save(path);
}

}  // namespace hl
