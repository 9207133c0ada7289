// The command line of the mnist example.
#pragma once

#include <cstdint>
#include <string>

struct Arguments {
  std::string data;
  std::string model = "mlp";
  std::string device = "auto";
  std::string executor = "auto";
  std::string precision = "auto";
  std::int64_t epochs = 5;
  std::int64_t batch = 256;
  std::uint64_t seed = 0;
  bool json = false;
};

/// Ends the program after --help, or after explaining a mistake.
Arguments parse_arguments(int argc, char** argv);
