#include "tabular/model/table_file.hpp"

#include "formats/model/members.hpp"

namespace hl {
namespace io {

void put_table_model(Archive& archive, const TableModel& model) {
  std::vector<Sequential> networks;
  networks.reserve(model.members());
  for (std::int64_t member = 0; member < model.members(); ++member) networks.push_back(model.network(member));
  put_models(archive, networks, {{"encoder", parse_json(model.encoder().to_json())}});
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
    try {
      return TableModel(Encoder::from_json(members[0]["encoder"].dump()), networks);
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
