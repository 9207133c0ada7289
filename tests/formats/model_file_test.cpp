#include <sys/resource.h>

#include <csignal>

#include "formats/model/archive.hpp"
#include "formats/model/filler.hpp"
#include "helpers.hpp"

namespace hl::test {
namespace {

HL_SUITE(ModelFile, every_device());

HOTLOOP_FUNCTION(
    SavedRamp, float slope = 1.0F; float value(float x)
        const { return slope * x; } float derivative(float /*x*/, float /*y*/) const { return slope; });
HOTLOOP_FUNCTION(
    NeverRegistered, float value(float x) const { return x; } float derivative(float /*x*/, float /*y*/)
                         const { return 1.0F; });

std::string container(const std::string& header, const std::string& data) {
  const std::uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof(size)) + header + data;
}

class ModelFileOnDisk : public testing::Test {
 protected:
  ModelFileOnDisk() {
    model_.initialize(1, Device::cpu());
    save_model(model_, path_);
  }

  void load() const { static_cast<void>(load_model(path_, Device::cpu())); }
  /// With a good checksum.
  void rewrite_members(const std::string& members) const {
    io::Archive archive(path_);
    archive.put("members", io::Json::parse(members));
    archive.save(path_);
  }

  ScratchFolder folder_;
  fs::path path_ = folder_.path() / "model.safetensors";
  Sequential model_{Linear(2, 1)};
};

TEST_P(ModelFile, KeepsEveryBuiltInLayerAndEveryBit) {
  const ScratchFolder folder;
  const Sequential model = every_layer();
  model.initialize(7, device());
  save_model(model, folder.path() / "m");
  const Sequential loaded = load_model(folder.path() / "m", device());
  ASSERT_EQ(loaded.layers().size(), model.layers().size());
  for (std::size_t i = 0; i < model.layers().size(); ++i)
    EXPECT_EQ(loaded.layers()[i]->description(), model.layers()[i]->description());
  EXPECT_EQ(values_of(loaded), values_of(model));
  EXPECT_EQ(loaded.parameters()[0].value.device(), device());

  const Sequential filled = every_layer();
  load_parameters(filled, folder.path() / "m");
  EXPECT_EQ(values_of(filled), values_of(model));
}

TEST_P(ModelFile, ALoadedModelGoesOnLearning) {
  const ScratchFolder folder;
  const Tensor x = Tensor::full({1, 1}, 2, DType::F32, device());
  const auto learn = [&](const Sequential& model, double target) {
    Trainer trainer(model, MSE(), SGD{.lr = 0.05}, {.device = device(), .precision = Precision::FP32});
    trainer.fit({x, Tensor::full({1, 1}, target, DType::F32, device())}, {.epochs = 100});
    return trainer.predict(x).item();
  };
  const Sequential model{Linear(1, 1)};
  EXPECT_NEAR(learn(model, 4), 4, 1e-4);
  save_model(model, folder.path() / "m");
  EXPECT_NEAR(learn(load_model(folder.path() / "m", device()), 1), 1, 1e-4);
}

TEST_P(ModelFile, KeepsTheInputScaleAndNeverAppliesItTwice) {
  const ScratchFolder folder;
  const fs::path path = folder.path() / "m";
  const TrainerOptions here{.device = device(), .precision = Precision::FP32, .average_decay = 0.5};
  const Tensor pixels = Tensor::uniform({20, 3}, 0, 255, 1, device()).to(DType::U8);
  const Dataset data{pixels, Tensor::normal({20, 1}, 2, device()), 1.0F / 256};
  const Tensor divided = pixels.to(DType::F32) * data.input_scale;
  const auto make = [] { return Sequential{Linear(3, 4), Tanh(), Linear(4, 1)}; };
  const Sequential model = make();
  Trainer trainer(model, MSE(), SGD(), here);
  const Epoch epoch = trainer.fit(data, {.validation = Dataset{pixels, data.targets}}).epochs[0];
  EXPECT_EQ(epoch.validation.value_or(Metrics()).loss, trainer.evaluate(data).loss);
  const std::vector<float> expected = trainer.predict(data).to_vector();
  save_checkpoint(trainer, path);

  const Sequential filled = make();
  load_parameters(filled, path);
  const Sequential resumed = make();
  Trainer resuming(resumed, MSE(), SGD(), here);
  load_checkpoint(resuming, path);
  for (const Sequential& own :
       {load_model(path, device()), filled, resumed, model.clone(), trainer.average()}) {
    EXPECT_EQ(own.input_scale(), data.input_scale);
    Trainer user(own, MSE(), SGD(), here);
    EXPECT_EQ(user.predict(pixels).to_vector(), expected);
    EXPECT_EQ(user.predict(data).to_vector(), expected);
    EXPECT_EQ(user.predict(divided).to_vector(), expected);
  }
  Population population(make(), MSE(), SGD(), {Member()}, here);
  population.fit(data);
  EXPECT_EQ(population.model(0).input_scale(), data.input_scale);

  trainer.step(pixels, data.targets);
  EXPECT_EQ(model.input_scale(), data.input_scale);
  trainer.step(divided, data.targets);
  EXPECT_EQ(model.input_scale(), data.input_scale);
  filled.initialize(0, device());
  EXPECT_EQ(filled.input_scale(), 1);

  // Integers may have been multiplied by a whole number already.
  trainer.step({pixels, data.targets, 2});
  EXPECT_EQ(trainer.predict(pixels).to_vector(), trainer.predict(pixels.to(DType::F32)).to_vector());
}

TEST_F(ModelFileOnDisk, KeepsRegisteredActivationsAndRefusesOthers) {
  register_activation<SavedRamp>();
  save_model({Linear(2, 1), Activation(SavedRamp{-2.5F})}, path_);
  const Sequential loaded = load_model(path_, Device::cpu());
  const auto& ramp = dynamic_cast<const Activation&>(*loaded.layers()[1]);
  EXPECT_EQ(ramp(Tensor::full({1}, 2, DType::F32, Device::cpu())).item(), -5);

  const std::string before = contents_of(path_);
  EXPECT_ERROR(ValueError, save_model({Linear(2, 1), Activation(NeverRegistered{})}, path_),
               "NeverRegistered");
  EXPECT_EQ(contents_of(path_), before);
  rewrite_members(R"([{"layers": [{"kind": "Stranger"}]}])");
  EXPECT_ERROR(DataError, load(), "Stranger", "not registered");
}

TEST_F(ModelFileOnDisk, NamesALayerWhoseArgumentsAreMissing) {
  register_layer("Needy", [](const LayerDescription& own) { return Dropout(own.arguments.at(0)); });
  rewrite_members(R"([{"layers": [{"kind": "Needy"}]}])");
  EXPECT_ERROR(DataError, load(), "Needy", "0 arguments");
}

TEST_F(ModelFileOnDisk, NoticesEveryFlippedBitAndEveryCut) {
  const std::string good = contents_of(path_);
  for (std::size_t at = 0; at < good.size(); ++at) {
    for (int bit = 0; bit < 8; ++bit) {
      std::string bad = good;
      bad[at] = static_cast<char>(bad[at] ^ (1 << bit));
      write_file(path_, bad);
      EXPECT_ERROR(DataError, load(), "damaged|newer") << at << " " << bit;
    }
    write_file(path_, good.substr(0, at));
    EXPECT_ERROR(DataError, load(), "truncated|empty") << at;
  }
  write_file(path_, good + "x");
  EXPECT_ERROR(DataError, load(), "follow");
}

TEST_F(ModelFileOnDisk, NamesANewerVersionAndAnEnsemble) {
  const std::string good = contents_of(path_);
  std::string newer = good;
  newer[newer.find("version\":\"1") + 10] = '3';
  write_file(path_, newer);
  EXPECT_ERROR(DataError, load(), "newer", "3");
  write_file(path_, good);
  rewrite_members("[{}, {}, {}]");
  EXPECT_ERROR(DataError, load(), "ensemble", "3");
}

TEST_F(ModelFileOnDisk, RefusesWhatItsSizeDoesNotBearOut) {
  rewrite_members(R"([{"layers": [{"kind": "Linear", "arguments": [1000000, 1000000, 1]}]}])");
  EXPECT_ERROR(DataError, load(), "0.weight", "[1, 2]");
  write_file(path_, container(R"({"a":{"dtype":"U8","shape":[1000000000000],)"
                              R"("data_offsets":[0,1000000000000]}})",
                              ""));
  EXPECT_ERROR(DataError, load(), "truncated");
  write_file(path_, container("{\"a\":" + std::string(100000, '['), ""));
  EXPECT_ERROR(DataError, load(), "limit", "32");
  write_file(path_, std::string(8, '\x7f') + "{}");
  EXPECT_ERROR(DataError, load(), "limit", "100000000");
}

TEST_F(ModelFileOnDisk, SaysWhatIsWrongInItsOwnWords) {
  rewrite_members("[{}]");
  EXPECT_ERROR(DataError, load(), "damaged: its header lacks 'layers'");
  rewrite_members(R"([{"layers": [[]]}])");
  EXPECT_ERROR(DataError, load(), "damaged: its header has a value of the wrong kind");
  rewrite_members(R"([{"layers": [{"kind": "Linear", "arguments": [2, 1, 1]}], "input_scale": 1e39}])");
  EXPECT_ERROR(DataError, load(), "input_scale");
}

TEST_F(ModelFileOnDisk, ReadsEveryEscapeOfAHeader) {
  // Repeated until the end of the reader's buffer has fallen in many places.
  std::string escaped = "\"";
  for (int i = 0; i < 50'000; ++i)
    escaped += R"(\"\\\/\b\f\n\r\t\u0041\u00e9\u20AC\ud83d\ude00\ud55cé€😀)" + std::string(i % 3, 'a');
  escaped += '"';
  write_file(path_, container(R"({ "__metadata__" : { "a" : )" + escaped + R"(, "b" : "" } })", ""));
  const std::map<std::string, std::string> kept{{"a", io::Json::parse(escaped).get<std::string>()}};
  EXPECT_TRUE(io::read_safetensors(path_, "a").metadata == kept);
  for (const std::string bad : {R"(\x)", R"(\u12)", R"(\ud83d)", R"(\ude00)", "\n"}) {
    write_file(path_, container(R"({"__metadata__":{"a":")" + bad + R"("}})", ""));
    EXPECT_ERROR(DataError, load(), "damaged") << bad;
  }
}

TEST(Filler, SparesTheLongListsOfRealModels) {
  const auto list = [](const std::string& key, const std::string& element, int count) {
    std::string json = "{\"" + key + "\":[" + element;
    for (int i = 1; i < count; ++i) json.append(",").append(element);
    return json + "]}";
  };
  const std::string column =
      R"({"date_order":"auto","decimal":".","declared":false,"features":[{"fill":0.0,"high":1.0,)"
      R"("kind":"scaled","low":0.0,"scale":1.0,"shift":0.0}],"grouped":false,"name":"a","role":"input",)"
      R"("type":"numeric","unit":""})";
  const std::string epoch = R"({"loss":1.0,"number":1,"validation":{"accuracy":"nan","loss":1.0,"rows":1}})";
  for (const std::string& json :
       {list("columns", column, 1 << 18), list("epochs", epoch, 100'000),
        list("features", R"({"category":"a","kind":"equals"})", 500'000),
        list("journal", R"({"crc32":1,"losses":[1.0],"scores":[1.0],"trial":1,"values":["a"]})", 500'000),
        list("notes", '"' + std::string(200, 'a') + '"', 1 << 17),
        list("classes", '"' + std::string(16 << 20, 'a') + '"', 2),
        list("any", list("layers", R"({"arguments":[0.5],"kind":"Dropout"})", 4096), 100)}) {
    EXPECT_NO_THROW(io::refuse_filler(json)) << json.substr(0, 20);
  }
}

TEST_F(ModelFileOnDisk, ImportsAStateDictInAnyFloatType) {
  using namespace std::string_literals;
  const auto file = [](const std::string& type, const std::string& weights) {
    const std::string end = std::to_string(8 + weights.size());
    return container(R"({"1.num_batches_tracked":{"dtype":"I64","shape":[],"data_offsets":[0,8]},)"
                     R"("0.weight":{"dtype":")" +
                         type + R"(","shape":[1,2],"data_offsets":[8,)" + end + "]}}",
                     std::string(8, '\0') + weights);
  };
  const Sequential model{Linear(2, 1, {.bias = false})};
  const auto import = [&](const std::string& type, const std::string& weights) {
    write_file(path_, file(type, weights));
    load_parameters(model, path_);
    return values_of(model)[0];
  };
  EXPECT_EQ(import("F16", "\x00\xbe\x01\x00"s), (std::vector{-1.5F, 0x1p-24F}));
  EXPECT_EQ(import("BF16", "\x80\x3f\x20\xc0"s), (std::vector{1.0F, -2.5F}));
  EXPECT_EQ(import("F64", "\0\0\0\0\0\0\xe0\x3f\0\0\0\0\0\0\x08\x40"s), (std::vector{0.5F, 3.0F}));
  EXPECT_ERROR(DataError, import("I8", "ab"), "0.weight", "I8");
  EXPECT_ERROR(DataError, load(), "load_parameters");
}

TEST_F(ModelFileOnDisk, LeavesAModelThatDoesNotFitUnchanged) {
  const Sequential longer{Linear(2, 1), Linear(1, 1)};
  const auto before = values_of(longer);
  EXPECT_ERROR(DataError, load_parameters(longer, path_), "1.weight");
  EXPECT_EQ(values_of(longer), before);
  EXPECT_ERROR(DataError, load_parameters({Linear(2, 1, {.bias = false})}, path_), "0.bias");
}

TEST_F(ModelFileOnDisk, AFailedWriteLeavesTheLastGoodFileAndNoOther) {
  const std::string good = contents_of(path_);
  const Sequential large{Linear(100, 100)};
  large.initialize(0, Device::cpu());
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{4096, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const auto outcome = throws([&] { save_model(large, path_); }, is_a<DataError>, {"cannot be written"});
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(outcome);
  EXPECT_EQ(contents_of(path_), good);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_.path()), {}), 1);
  EXPECT_ERROR(DataError, save_model(large, folder_.path()), "folder");
}

TEST_F(ModelFileOnDisk, ReplacingKeepsALinkAndTheMode) {
  const fs::path link = folder_.path() / "latest";
  fs::create_symlink(path_.filename(), link);
  fs::permissions(path_, fs::perms::owner_read | fs::perms::owner_write);
  save_model({Linear(3, 1)}, link);
  EXPECT_TRUE(fs::is_symlink(link));
  EXPECT_EQ(load_model(path_, Device::cpu()).input_width(), 3);
  EXPECT_EQ(fs::status(path_).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

}  // namespace
}  // namespace hl::test
