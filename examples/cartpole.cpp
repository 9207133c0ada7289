// Learns to balance a pole on a cart, by proximal policy optimization. It is solved when 100 new episodes
// last 475 of their 500 steps on average.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <hotloop/symbolic.hpp>
#include <iostream>
#include <random>

namespace {

constexpr int kEpisodes = 100;
constexpr int kLongest = 500;
constexpr float kDiscount = 0.98F;

/// The cart's position and speed, then the pole's angle and its rate.
using State = std::array<float, 4>;

/// 20 ms of the system that Barto, Sutton and Anderson described in 1983. False once the pole or the cart is
/// out.
bool push(State& state, bool right) {
  constexpr float kMass = 1.1F, kPoleMass = 0.1F, kHalfPole = 0.5F, kSeconds = 0.02F;
  const auto [x, speed, angle, rate] = state;
  const float drive =
      ((right ? 10.0F : -10.0F) + kPoleMass * kHalfPole * rate * rate * std::sin(angle)) / kMass;
  const float spin = (9.8F * std::sin(angle) - std::cos(angle) * drive) /
                     (kHalfPole * (4.0F / 3 - kPoleMass * std::cos(angle) * std::cos(angle) / kMass));
  const float acceleration = drive - kPoleMass * kHalfPole * spin * std::cos(angle) / kMass;
  state = {x + kSeconds * speed, speed + kSeconds * acceleration, angle + kSeconds * rate,
           rate + kSeconds * spin};
  return std::abs(state[0]) <= 2.4F && std::abs(state[2]) <= 0.2094F;
}

/// Plays the episodes side by side. Each step gives a row: the state, the action, its probability, and the
/// discounted share of the future that the pole stayed up for.
hl::Dataset play(const hl::Sequential& policy, std::mt19937& random) {
  const auto draw = [&] { return static_cast<float>(random()) * 0x1p-32F; };
  std::vector<State> states(kEpisodes);
  for (State& state : states) std::ranges::generate(state, [&] { return 0.1F * draw() - 0.05F; });
  std::vector<std::vector<std::array<float, 6>>> episodes(kEpisodes);
  std::vector<bool> is_up(kEpisodes, true);
  for (int step = 0; step < kLongest && std::ranges::count(is_up, true) > 0; ++step) {
    const std::vector<float> odds = hl::softmax(policy(hl::Tensor::wrap(states.data(), {kEpisodes, 4},
                                                                        hl::DType::F32, hl::Device::cpu())))
                                        .to_vector();
    for (std::size_t i = 0; i < states.size(); ++i) {
      if (!is_up[i]) continue;
      const bool right = draw() < odds[2 * i + 1];
      const auto [x, speed, angle, rate] = states[i];
      episodes[i].push_back({x, speed, angle, rate, right ? 1.0F : 0.0F, odds[2 * i + (right ? 1 : 0)]});
      is_up[i] = push(states[i], right);
    }
  }
  std::vector<float> all;
  for (std::size_t i = 0; i < episodes.size(); ++i) {
    auto left = static_cast<float>(episodes[i].size());
    for (const auto& step : episodes[i]) {
      all.insert(all.end(), step.begin(), step.end());
      all.push_back(is_up[i] ? 1.0F : 1.0F - std::pow(kDiscount, left--));
    }
  }
  const hl::Tensor rows = hl::Tensor::from(all, {std::ssize(all) / 7, 7});
  return {.inputs = rows.slice(1, 0, 4),
          .targets = rows.slice(1, 4, 5),
          .extras = {rows.slice(1, 5, 6), rows.slice(1, 6, 7)}};
}

}  // namespace

int main() try {
  const hl::Sequential policy{hl::Linear(4, 64), hl::Tanh(), hl::Linear(64, 2)};
  const hl::Sequential critic{hl::Linear(4, 64), hl::Tanh(), hl::Linear(64, 1)};
  const hl::Objective ppo({4, 1, 1, 1}, [&](const hl::Var& state, const hl::Var& action,
                                            const hl::Var& old_probability, const hl::Var& outcome) {
    const hl::Var surprise = outcome - critic(state);
    const hl::Var advantage = stop_gradient(surprise / sqrt(mean(square(surprise)) + 1e-8));
    const hl::Var ratio = gather(softmax(policy(state)), 1, action) / old_probability;
    return square(surprise) - minimum(ratio * advantage, clamp(ratio, 0.8, 1.2) * advantage);
  });
  hl::Trainer trainer(ppo, hl::Adam{.lr = 3e-3}, {.batch = 256});

  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 1; round <= 50; ++round) {
    const hl::Dataset played = play(policy, random);
    const double length = static_cast<double>(played.rows()) / kEpisodes;
    std::cout << "round " << round << ": " << length << " steps an episode\n";
    if (length >= 475) {
      std::cout << "Solved.\n";
      return EXIT_SUCCESS;
    }
    trainer.fit(played, {.epochs = 4});
  }
  return EXIT_FAILURE;
} catch (const std::exception& error) {
  std::cerr << "cartpole: " << error.what() << '\n';
  return EXIT_FAILURE;
}
