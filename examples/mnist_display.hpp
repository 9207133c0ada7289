// What the mnist example prints.
#pragma once

#include <hotloop/hotloop.hpp>
#include <string>

/// One line on stderr that is redrawn in place. It shows only on a terminal.
class ProgressBar {
 public:
  ProgressBar() = default;
  ~ProgressBar() { erase(); }
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void draw(const hl::Progress& progress);
  void erase();

 private:
  bool drawn_ = false;
};

void show_download(const std::string& url);
/// For a machine on which hotloop can use no GPU.
void show_why_no_gpu();
void show_setup(const hl::Mnist& digits, const hl::Trainer& trainer);
void show_epoch(const hl::Epoch& epoch, const hl::Metrics& test);
/// Draws the first few images of `test`, a set on the CPU, whose label differs from the one in `predictions`.
void show_misread(const hl::Dataset& test, const hl::Tensor& predictions);
void show_summary(const hl::FitResult& result, const hl::Metrics& test);
void show_json(const hl::Mnist& digits, const hl::Trainer& trainer, const hl::FitResult& result,
               const hl::Metrics& test);
