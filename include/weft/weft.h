// Weft's C++ API. Failures are thrown as weft::Error.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "weft/declaration.h"
#include "weft/error.h"
#include "weft/tensor.h"

namespace weft {

// `automatic` takes a hardware GPU if there is one and the model is large enough to repay a round trip to it,
// and otherwise the CPU. Any other is used or the load fails.
enum class Device : std::uint8_t { automatic, webgpu, cpu };

// `f16` lets matmuls and convolutions round their factors to f16, on a GPU that has that type. On any
// device, it halves the cache of a language model from GGUF or safetensors.
enum class Precision : std::uint8_t { f32, f16 };

struct LoadOptions {
  Device device = Device::automatic;
  std::map<std::string, std::int64_t> dims;  // fixes open dims by name
  std::string function;                      // may be left empty where there is only one, or a `main`
  Precision precision = Precision::f32;
  int threads = 0;                   // the most that the CPU uses. Zero is one for each core, up to 16.
  std::optional<std::int64_t> seed;  // makes random operators repeat from load to load
};

// Carries some of a model's outputs to its next run as inputs, and keeps them on the device meanwhile. It
// also has its own copy of the model's variables. It keeps its model loaded.
class State {
 public:
  State(State&&) noexcept;
  State& operator=(State&&) noexcept;
  ~State();

  // The next run starts from zeros again, and from the first values of the model's variables.
  void reset();
  // These take the name of an input that it carries, and copy the elements. There is no value before the
  // first run, as the shape of the zeros may depend on that run's inputs.
  void set(const std::string& input, const Tensor& value);
  std::optional<Tensor> get(const std::string& input) const;

 private:
  friend class Model;
  struct Impl;
  explicit State(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

// Threads may share a Model, whose runs then take turns. After an error, it can still be run.
class Model {
 public:
  static Model load(const std::filesystem::path& path, const LoadOptions& options = {});

  Model(Model&&) noexcept;
  Model& operator=(Model&&) noexcept;
  ~Model();

  const std::vector<Declaration>& inputs() const;
  const std::vector<Declaration>& outputs() const;
  // Where it runs: never `automatic`.
  Device device() const;

  // Inputs and outputs are in the declared order. The model's own variables, such as an LSTM's cell, carry
  // on to the next run, unless this one throws.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs);
  // Puts those variables back as they were at load. A state's copy stays as it is.
  void reset();

  // Each key is an output, whose value the next run with this state takes as the input that it names.
  State state(const std::map<std::string, std::string>& carried = {}) const;
  // Leaves out the inputs and outputs that the state carries. If it throws, the state is as it was.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs, State& state);

 private:
  struct Impl;
  explicit Model(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

}  // namespace weft
