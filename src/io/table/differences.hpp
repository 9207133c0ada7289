// Ways in which a file for a trained model can be read without an error, and still not mean what it seems to.
#pragma once

#include "hotloop/encoder.hpp"
#include "io/table/schema.hpp"

namespace hl::io {

/// Adds a note to the table for each that applies.
void note_differences(const Schema& schema, std::span<const Feature> features, TableData& table);

}  // namespace hl::io
