#include "formats/export/c_header.hpp"

#include <algorithm>

#include "formats/export/c_network.hpp"
#include "formats/export/c_source.hpp"
#include "hotloop/error.hpp"
#include "hotloop/export.hpp"
#include "tensor/system.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

constexpr const char* kTop =
    R"(/* A model exported by hotloop: C99 or C++, with the standard library alone (link with -lm).
   It allocates nothing and keeps no state. The function to call is at the end. Do not use -ffast-math. */
#ifndef @_header_included
#define @_header_included

#include <math.h>
#include <string.h>

)";

constexpr const char* kScale = R"(
/* Takes the inputs as the training data held them, before its input_scale. @_forward takes them after. */
static inline void @_predict(const float *raw, float *output) {
  float input[@_inputs];
  for (int i = 0; i < @_inputs; ++i) input[i] = raw[i] * @_input_scale;
  @_forward(input, output);
}
)";

}  // namespace

void io::c::write_header(const std::string& body, const std::filesystem::path& path,
                         const std::string& prefix) {
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  const auto fits = [&](char c) { return is_letter(c) || c == '_' || (c >= '0' && c <= '9'); };
  if (prefix.empty() || !is_letter(prefix[0]) || !std::ranges::all_of(prefix, fits))
    throw ValueError(
        text("the prefix '", prefix, "' must be a letter and then letters, digits or underscores"));
  std::string source;
  for (const char c : kTop + body + "\n#endif\n") source += c == '@' ? prefix : std::string(1, c);
  write_atomically(path, source);
}

void export_c_header(const Sequential& model, const std::filesystem::path& path, const std::string& prefix) {
  io::c::write_header(
      text(io::c::networks({model}, /*scales=*/false),
           "\nstatic const float @_input_scale = ", io::c::literal(model.input_scale()), ";\n", kScale),
      path, prefix);
}

}  // namespace hl
