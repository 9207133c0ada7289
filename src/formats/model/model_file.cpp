#include "hotloop/model_file.hpp"

#include "formats/model/members.hpp"
#include "layers/model_storage.hpp"

namespace hl {

void save_model(const Sequential& model, const std::filesystem::path& path) {
  io::Archive archive;
  io::put_model(archive, model);
  archive.save(path);
}

Sequential load_model(const std::filesystem::path& path, Device device) {
  return io::get_model(io::Archive(path), device);
}

void load_parameters(const Sequential& model, const std::filesystem::path& path) {
  const io::Archive archive(path);
  const float input_scale = io::input_scale_in(archive);
  const Tensor flat = archive.get_parameters(model);
  ModelStorage& storage = ModelStorage::of(model);
  storage.assign(flat, storage.device() ? storage.current().device() : Device::automatic());
  storage.input_scale() = input_scale;
}

}  // namespace hl
