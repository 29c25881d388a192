// A built-in model that picks the next token, so that a token need not leave its device.
#pragma once

#include "graph/model_file.h"

namespace weft::language {

struct Sampling {
  std::int64_t vocabulary = 0;
  // How many tokens are drawn, without repeats. The first that is within top_p is taken, or else the
  // likeliest. With none, it is always the likeliest.
  std::int64_t draws = 0;
  std::int64_t top = 0;       // if not zero, one is drawn from only so many of the likeliest
  bool renormalises = false;  // top_p is a share of those, and not of all
  bool adjusts = false;
};

// From logits f32[1, vocabulary], settings f32[4] and a counter as common/random.h has it, to a token i64[1,
// 1], which is -1 if a logit is NaN, and the next call's settings and counter. The settings are the
// temperature, top_p, and the penalties for frequency and for presence. One that adjusts also takes and gives
// a history f32[2, vocabulary]: what to add to each logit, and whether that token has been picked.
std::unique_ptr<ModelFile> open_sampler(const Sampling& sampling);

}  // namespace weft::language
