#include "io/table_model/table_file.hpp"

#include "io/model/members.hpp"

namespace hl {
namespace io {

void put_table_model(Archive& archive, const TableModel& model) {
  put_model(archive, model.network(), {{"encoder", parse_json(model.encoder().to_json())}});
}

bool has_encoder(const Archive& archive) { return only_member(archive).contains("encoder"); }

TableModel get_table_model(const Archive& archive) {
  const Json member = only_member(archive);
  if (!member.contains("encoder"))
    throw file_error(archive.path(), "holds a network that was not trained on a table, and names no columns");
  return blaming(archive.path(), [&] {
    const Sequential network = get_model(archive, Device::cpu());
    try {
      return TableModel(Encoder::from_json(member["encoder"].dump()), network);
    } catch (const DataError& error) {
      throw file_error(archive.path(), error.what());
    }
  });
}

}  // namespace io

TableModel TableModel::load(const std::filesystem::path& path) {
  return io::get_table_model(io::Archive(path));
}

void TableModel::save(const std::filesystem::path& path) const {
  io::Archive archive;
  io::put_table_model(archive, *this);
  archive.save(path);
}

}  // namespace hl
