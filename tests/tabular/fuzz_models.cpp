#include "fuzz_models.hpp"

#include <fstream>
#include <sstream>

#include "formats/model/checkpoint.hpp"
#include "hotloop/symbolic.hpp"
#include "tabular/model/saved_run.hpp"

namespace hl::test {
namespace {

std::string fixture_bytes(const char* name) {
  std::ostringstream bytes;
  bytes << std::ifstream(std::filesystem::path(HOTLOOP_FIXTURES) / name, std::ios::binary).rdbuf();
  return bytes.str();
}

}  // namespace

std::vector<std::string> model_files() {
  return {fixture_bytes("version1-layers.safetensors"), fixture_bytes("version1-table.safetensors"),
          fixture_bytes("version1-ensemble.safetensors")};
}

void mutate_section(const std::filesystem::path& path, std::size_t which,
                    const std::function<std::string(std::string)>& mutate) {
  io::Archive archive(path);
  std::string section = "members";
  for (const char* other : {"training", "run"}) {
    if (which % 2 == 1 && archive.has(other)) section = other;
  }
  archive.put(section, io::parse_json(mutate(archive.get(section).dump())));
  archive.save(path);
}

void use_model_file(const std::filesystem::path& path) {
  const io::Archive archive(path);
  const auto loaded = load_any_model(path);
  if (std::holds_alternative<TableModel>(loaded)) {
    static const Table table = read_table(HOTLOOP_FIXTURES "/version1-table.csv");
    if (archive.has("run")) static_cast<void>(io::SavedRun(path).settings_for({}, table));
    return;
  }
  const auto& model = std::get<Sequential>(loaded);
  Trainer trainer(model, MSE(), Adam(),
                  {.batch = 8, .schedule = Cosine(), .device = Device::cpu(), .average_decay = 0.9});
  io::get_training(archive, trainer);
  trainer.fit({Tensor::zeros({32, model.input_width()}, DType::F32, Device::cpu()),
               Tensor::zeros({32, model.output_width()}, DType::F32, Device::cpu())});
}

}  // namespace hl::test
