// How a block finds its model. The program defines Launch, the kernels' first parameter: Arguments for one
// model, or a PopulationArguments for a population.
#pragma once

#include "fused/common/hardware.cuh"
#include "fused/common/population_plan.hpp"

namespace hl::fused {

template <class Struct>
HL_DEVICE Struct from_words(const u32* first) {
  struct Words {
    u32 at[ceil_div<int>(sizeof(Struct), 4)];
  } words;
  for (int i = 0; i < sizeof(Words) / 4; ++i) words.at[i] = first[i];
  Struct result;
  memcpy(&result, &words, sizeof(Struct));
  return result;
}

struct Assignment {
  const Arguments& arguments;
  bool sits_out;  ///< The block has nothing to do in this launch.
};

HL_DEVICE Assignment assignment_of(const Arguments& launch) { return {launch, false}; }

/// The whole block calls this.
HL_DEVICE Assignment assignment_of(const PopulationArguments& population) {
  struct alignas(128) Copy {  // The shared memory after it keeps that alignment.
    char bytes[sizeof(Arguments)];
  };
  __shared__ Copy copy;
  auto& arguments = reinterpret_cast<Arguments&>(copy);
  const MemberArguments& member = population.members[blockIdx.y];
  const bool has_ended = member.has_ended != 0;
  const auto* from =
      reinterpret_cast<const i32*>(population.validates ? &member.validation : &member.training);
  auto* to = reinterpret_cast<i32*>(&arguments);
  for (u32 i = threadIdx.x; i < sizeof(Arguments) / 4; i += blockDim.x)
    to[i] = to + i == &arguments.step ? population.step : from[i];
  __syncthreads();

  const math::Batching& batching = arguments.batching;
  const bool has_rows = population.validates
                            ? batching.rows > 0
                            : population.first_batch + population.step < batching.batches_per_epoch;
  return {arguments, has_ended || !has_rows};
}

/// A row of blocks is as long as the member with the most rows needs it.
HL_DEVICE bool is_spare_block(const Arguments& /*launch*/, const Arguments& /*own*/) { return false; }
HL_DEVICE bool is_spare_block(const PopulationArguments& /*population*/, const Arguments& own) {
  return blockIdx.x * (blockDim.x / kWarp) >= own.loss_count;
}

}  // namespace hl::fused
