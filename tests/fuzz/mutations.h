// Changes that keep a file readable, and so reach further than libFuzzer's own, which they are mixed with.
// Each gives the file's new size.
#pragma once

#include <cstdint>
#include <span>

namespace weft::fuzz {

struct Mutant {
  std::span<std::uint8_t> room;
  std::size_t size;  // of the file, which is at the start
  unsigned seed;
};

// Changes, drops or repeats a field of a protocol buffer, at any depth.
std::size_t mutate_fields(const Mutant& mutant);
// Overwrites an aligned integer, which moves nothing in a FlatBuffer.
std::size_t mutate_words(const Mutant& mutant);
// Changes a number or a name in text, at one place or at all.
std::size_t mutate_tokens(const Mutant& mutant);

}  // namespace weft::fuzz
