// One model trained across the ranks of an MPI job:
//
//   mpirun -n 2 data_parallel [auto | cpu | cuda | cuda:N]
//
// Each rank takes its share of every batch, and the ranks sum their gradients between `backward` and `apply`:
// with NCCL where each has a GPU of its own, and otherwise with MPI through the host. At the end, each rank
// checks its model against one that it trains alone on the whole batches.
#include <mpi.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <functional>
#include <hotloop/hotloop.hpp>
#include <iostream>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#ifdef WITH_NCCL
#include <cuda_runtime_api.h>
#include <nccl.h>
#endif

namespace {

constexpr std::int64_t kRowsPerRank = 32;
constexpr int kSteps = 300;

/// Some of the job's ranks, and this one's place among them.
struct Ranks {
  explicit Ranks(MPI_Comm own) : communicator(own) {
    MPI_Comm_rank(own, &index);
    MPI_Comm_size(own, &count);
  }

  MPI_Comm communicator;
  int index = 0;
  int count = 0;
};

Ranks ranks_of_this_machine() {
  MPI_Comm machine = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  return Ranks(machine);
}

/// "auto" and "cuda" deal a machine's GPUs out to its ranks.
hl::Device device_for(const std::string& name, const Ranks& machine) {
  const hl::Device named = hl::Device::parse(name);
  if (named.is_cpu() || name.starts_with("cuda:")) return named;
  const std::vector<int>& usable = hl::gpu::census().usable;
  return hl::Device::cuda(usable[static_cast<std::size_t>(machine.index) % usable.size()]);
}

using Gradients = std::map<std::string, hl::Tensor>;

/// A way to replace every rank's gradients by their sum.
struct Summation {
  std::string name;
  std::function<void(const Gradients&)> run;
};

void sum_through_host(const Gradients& gradients) {
  for (const auto& [name, gradient] : gradients) {
    const hl::Tensor host = gradient.to(hl::Device::cpu());  // On the CPU, this is the gradient itself.
    MPI_Allreduce(MPI_IN_PLACE, host.data<float>(), static_cast<int>(host.numel()), MPI_FLOAT, MPI_SUM,
                  MPI_COMM_WORLD);
    if (gradient.device().is_cuda()) gradient.copy_from(host);
  }
}

#ifdef WITH_NCCL
void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(result));
}

void check(ncclResult_t result) {
  if (result != ncclSuccess) throw std::runtime_error(std::string("NCCL: ") + ncclGetErrorString(result));
}

/// GPUs are told apart by their place on the bus, since a scheduler may show each rank its own as number 0.
bool each_rank_has_its_own_gpu(hl::Device device, const Ranks& machine) {
  using Place = std::array<char, 32>;
  Place own{};
  if (device.is_cuda()) check(cudaDeviceGetPCIBusId(own.data(), sizeof(Place), device.index()));
  std::vector<Place> all(static_cast<std::size_t>(machine.count));
  MPI_Allgather(own.data(), sizeof(Place), MPI_CHAR, all.data(), sizeof(Place), MPI_CHAR,
                machine.communicator);
  int has_own = device.is_cuda() && std::ranges::count(all, own) == 1 ? 1 : 0;
  MPI_Allreduce(MPI_IN_PLACE, &has_own, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
  return has_own != 0;
}

/// The sums are queued in the trainer's stream, so the host never waits for them.
Summation with_nccl(hl::Device device, const Ranks& world) {
  check(cudaSetDevice(device.index()));
  ncclUniqueId id{};
  if (world.index == 0) check(ncclGetUniqueId(&id));
  MPI_Bcast(&id, sizeof(id), MPI_BYTE, 0, world.communicator);
  ncclComm_t made = nullptr;
  check(ncclCommInitRank(&made, world.count, id, world.index));
  // After an error, ncclCommDestroy might wait for ranks that will never come.
  const std::shared_ptr<ncclComm> communicator(made, [](ncclComm_t own) {
    std::uncaught_exceptions() > 0 ? ncclCommAbort(own) : ncclCommDestroy(own);
  });
  return {"NCCL", [communicator, device](const Gradients& gradients) {
            check(ncclGroupStart());
            for (const auto& [name, gradient] : gradients) {
              check(ncclAllReduce(gradient.raw_data(), gradient.raw_data(),
                                  static_cast<std::size_t>(gradient.numel()), ncclFloat, ncclSum,
                                  communicator.get(), hl::Stream::current(device).handle()));
            }
            check(ncclGroupEnd());
          }};
}
#endif

Summation summation_for([[maybe_unused]] hl::Device device, [[maybe_unused]] const Ranks& world,
                        [[maybe_unused]] const Ranks& machine) {
#ifdef WITH_NCCL
  if (each_rank_has_its_own_gpu(device, machine)) return with_nccl(device, world);
#endif
  return {"MPI", sum_through_host};
}

/// The sum of four waves. A seed gives every rank the same rows.
hl::Dataset waves(std::int64_t rows, std::uint64_t seed, hl::Device device) {
  const hl::Tensor x = hl::Tensor::uniform({rows, 4}, -1, 1, seed, device);
  return {x, hl::sum(hl::Sine(2)(x), 1)};
}

/// Equal seeds give every rank the same parameters, and equal gradients keep them so.
hl::Sequential network(hl::Device device) {
  const hl::Sequential model{hl::Linear(4, 64), hl::Tanh(), hl::Linear(64, 64), hl::Tanh(),
                             hl::Linear(64, 1)};
  model.initialize(/*seed=*/1, device);
  return model;
}

/// In fp32, so that the comparison at the end can be close.
hl::Trainer trainer_for(const hl::Sequential& model, std::int64_t batch, hl::Device device) {
  return {model,
          hl::MSE(),
          hl::SGD{.lr = 0.03, .momentum = 0.9},
          {.batch = batch, .device = device, .precision = hl::Precision::FP32}};
}

double distance(const hl::Sequential& one, const hl::Sequential& other) {
  double squares = 0.0;
  for (std::size_t i = 0; i < one.parameters().size(); ++i) {
    const hl::Tensor difference = one.parameters()[i].value - other.parameters()[i].value;
    squares += hl::sum(difference * difference).item();
  }
  return std::sqrt(squares);
}

bool train_and_compare(const std::string& device_name) {
  const Ranks world(MPI_COMM_WORLD);
  const Ranks machine = ranks_of_this_machine();
  const hl::Device device = device_for(device_name, machine);
  const Summation summation = summation_for(device, world, machine);
  const std::int64_t batch = kRowsPerRank * world.count;
  const hl::Dataset test = waves(1024, kSteps, device);

  const hl::Sequential model = network(device);
  hl::Trainer trainer = trainer_for(model, kRowsPerRank, device);
  const double before = trainer.evaluate(test).loss;
  const Gradients gradients = trainer.gradients();
  const std::int64_t first = kRowsPerRank * world.index;
  for (int step = 0; step < kSteps; ++step) {
    const hl::Dataset rows = waves(batch, step, device);
    trainer.backward(rows.inputs.slice(0, first, first + kRowsPerRank),
                     rows.targets.slice(0, first, first + kRowsPerRank));
    summation.run(gradients);
    trainer.apply(1.0 / world.count);
  }
  const double after = trainer.evaluate(test).loss;

  const hl::Sequential alone = network(device);
  hl::Trainer lone_trainer = trainer_for(alone, batch, device);
  for (int step = 0; step < kSteps; ++step) lone_trainer.step(waves(batch, step, device));
  const double apart = distance(model, alone) / distance(alone, network(device));

  if (world.index == 0) {
    std::cout << "Ranks: " << world.count << ", the first on " << hl::to_string(device) << ", summing with "
              << summation.name << "\nTest loss: " << before << " before training, " << after
              << " after\nDistance from one trainer on batches of " << batch << ": " << apart
              << " of the way that it came\n";
  }
  // The two differ only in the order of their sums: by a rounding of fp32, 1.2e-7, in each step.
  return after < before / 10 && apart < kSteps * 1.2e-7;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  try {
    if (argc > 2) throw std::invalid_argument("the only argument is a device: auto, cpu, cuda or cuda:N");
    const bool matches = train_and_compare(argc == 2 ? argv[1] : "auto");
    MPI_Finalize();
    return matches ? EXIT_SUCCESS : EXIT_FAILURE;
  } catch (const std::exception& error) {
    std::cerr << "data_parallel: " << error.what() << '\n';
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);  // The other ranks may be waiting for this one.
    return EXIT_FAILURE;
  }
}
