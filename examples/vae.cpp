// A variational autoencoder of handwritten digits. It draws new ones into vae.png.
#include <cstdlib>
#include <hotloop/symbolic.hpp>
#include <iostream>

#include "picture.hpp"

int main() try {
  const hl::Mnist digits = hl::load_mnist();
  if (!digits.notice.empty()) std::cerr << digits.notice << "\n\n";
  const hl::Dataset train{.inputs = digits.train.inputs, .input_scale = digits.train.input_scale};
  const hl::Dataset test{.inputs = digits.test.inputs, .input_scale = digits.test.input_scale};

  const hl::Sequential encoder{hl::Linear(784, 400), hl::ReLU(), hl::Linear(400, 40)};
  const hl::Sequential decoder{hl::Linear(20, 400), hl::ReLU(), hl::Linear(400, 784)};
  const hl::Objective elbo({784}, [&](const hl::Var& x) {
    const auto [mean, log_variance] = split(encoder(x), 20);
    const hl::Var z = mean + exp(0.5 * log_variance) * normal_like(mean);
    const hl::Var divergence = 0.5 * sum(square(mean) + exp(log_variance) - 1 - log_variance, 1);
    return sum(binary_cross_entropy(decoder(z), x), 1) + divergence;
  });

  hl::Trainer trainer(elbo, hl::Adam{.lr = 2e-3}, {.batch = 128});
  const double untrained = trainer.evaluate(test).loss;
  trainer.fit(train, {.epochs = 10, .on_epoch = [&](const hl::Epoch& epoch) {
                        std::cout << "epoch " << epoch.number << ": " << epoch.loss << " nats a digit\n";
                      }});

  const hl::Tensor drawn = hl::sigmoid(decoder(hl::Tensor::normal({64, 20}, 1)));
  save_picture(drawn.reshape({8, 8, 28, 28}).transpose(1, 2).reshape({224, 224}), "vae.png");
  const double loss = trainer.evaluate(test).loss;
  std::cout << "Test digits take " << loss << " nats, down from " << untrained
            << ". vae.png has 64 new ones.\n";
  return loss < untrained / 3 ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const std::exception& error) {
  std::cerr << "vae: " << error.what() << '\n';
  return EXIT_FAILURE;
}
