// The data and the objectives of the workloads on points: image, volume and pinn.
#pragma once

#include "workloads.hpp"

namespace bench {

/// Uniform points in the unit cube, with their targets. They are made on the host, which keeps the making out
/// of the device's peak memory.
hl::Dataset make_points(const Workload& workload, std::int64_t batches, std::uint64_t seed,
                        hl::Device device);
/// The squared residual of the workload's equation. Where that has a time, it is column 0.
hl::Objective equation_objective(const Workload& workload, const hl::Sequential& net);
/// Makes that many steps on `data`, and gives the PSNR in decibels on a batch of fresh points.
double psnr_after(std::int64_t steps, hl::Trainer trainer, const Workload& workload, const hl::Dataset& data);

}  // namespace bench
