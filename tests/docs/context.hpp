// The names that the manual's C++ snippets use without declaring them.
#pragma once

#include <cmath>
#include <hotloop/symbolic.hpp>
#include <iostream>

extern hl::Sequential model;
extern hl::Trainer trainer;
extern hl::Dataset data, train, held_out;
extern hl::Tensor outputs;
extern std::vector<std::int64_t> training_rows;
extern std::filesystem::path path;
extern std::atomic<bool> interrupted;
extern float *device_inputs, *device_targets;
extern CUstream_st* stream;
extern hl::Sequential encoder, decoder;
extern hl::Tensor inputs, targets, states, actions, rewards, next_states;
extern std::vector<hl::Dataset> batches;
