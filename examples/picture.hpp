// Saves a tensor as a picture.
#pragma once

#include <stb_image_write.h>

#include <hotloop/hotloop.hpp>
#include <string>

/// A grey PNG of [height, width], from 0 for black to 1 for white.
inline void save_picture(const hl::Tensor& shades, const std::string& path) {
  const std::vector<std::uint8_t> bytes = (255 * shades + 0.5).to_vector<std::uint8_t>();
  if (stbi_write_png(path.c_str(), static_cast<int>(shades.size(1)), static_cast<int>(shades.size(0)), 1,
                     bytes.data(), 0) == 0)
    throw hl::Error("cannot write " + path);
}
