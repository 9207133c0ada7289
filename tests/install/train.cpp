// What a project that uses hotloop builds. It fails unless the model learns.
#include <hotloop/hotloop.hpp>
#include <iostream>

int main() {
  const hl::Tensor x = hl::Tensor::normal({512, 4}, 0);
  const hl::Dataset data{x, hl::sum(x, 1)};
  const hl::Sequential model{hl::Linear(4, 32), hl::ReLU(), hl::Linear(32, 1)};
  hl::Trainer trainer(model, hl::MSE(), hl::Adam{.lr = 1e-2});
  trainer.fit(data, {.epochs = 100});
  hl::save_model(model, "model.safetensors");
  const double loss = trainer.evaluate(data).loss;
  std::cout << "loss " << loss << " on " << trainer.device().name() << '\n';
  return loss < 0.05 ? 0 : 1;
}
