// One call of a program, which pauses wherever it must read a measure. Every device and host drives this.
#pragma once

#include <functional>

#include "runtime/program.h"

namespace weft {

class Call {
 public:
  // Gives the graph that takes these readings for granted, or none if an input's value is missing.
  using Resolver = std::function<std::optional<Resolved>(const Readings&)>;

  // The stages up to the next pause. Values are numbered as in Staging.
  struct Leg {
    bool is_first = true;  // of its graph: every value but the inputs is dropped before it
    std::span<const Staging::Stage> stages;
    std::vector<int> reads;  // the values that `resume` wants. The last leg has none.
  };

  explicit Call(Resolver resolver);
  Call(Program& program, std::vector<Argument> arguments);
  Call(Program& program, std::span<const Tensor> inputs);

  // If not, the program has pinned an input that came without its value, and nothing else may be asked.
  bool is_ready() const { return resolved_.has_value(); }
  const Resolved& resolved() const;
  const Leg& leg() const { return leg_; }
  void resume(std::span<const std::int64_t> readings);

 private:
  void start();
  void choose_leg(std::size_t first);
  // The measures that another import must know, given those that have been read.
  std::vector<int> to_learn() const;

  Resolver resolver_;
  Readings known_;
  int starts_ = 0;
  std::optional<Resolved> resolved_;
  Readings read_;
  Leg leg_;
  std::size_t next_stage_ = 0;
  std::vector<int> reading_;  // the measures of the leg's reads
};

using RunStage = std::function<std::vector<Tensor>(const Staging::Stage&, const Ints& symbols,
                                                   std::span<const Tensor> inputs)>;

std::vector<Tensor> run_on_reference(const Staging::Stage& stage, const Ints& symbols,
                                     std::span<const Tensor> inputs);

// A call's values so far. If a stage throws, `finish` may be asked again, and goes on from that stage.
class CallValues {
 public:
  explicit CallValues(std::vector<Tensor> inputs) : inputs_(inputs.size()), values_(std::move(inputs)) {}

  std::vector<Tensor> finish(Call& call, const RunStage& run);

 private:
  std::size_t inputs_;
  std::vector<Tensor> values_;
  std::size_t stages_done_ = 0;  // of the call's leg
};

// For a host that can wait. Gives the outputs, which may share their elements with an input or with the
// model.
std::vector<Tensor> run_to_end(Call& call, std::vector<Tensor> inputs,
                               const RunStage& run = run_on_reference);

}  // namespace weft
