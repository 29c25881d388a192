// Runs the table of cases on every device, over poisoned memory, against the reference evaluator.
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <regex>
#include <set>

#include "backends/gpu/gpu_compiler.h"
#include "backends/gpu/webgpu/driver/executor.h"
#include "kernels/cases.h"

namespace weft::test {
namespace {

enum class Device : std::uint8_t {
  native_webgpu,
  chromium_webgpu,
  chromium_webgl2,
  dawn,
  compatibility,
  relaxed_math,
  fast_math
};

// The last two are fragment shaders as Metal may compile them.
bool draws(Device device) { return device == Device::chromium_webgl2 || device >= Device::relaxed_math; }

std::vector<Placement> placements(const std::vector<Tensor>& tensors, const Placement& wanted) {
  std::vector<Placement> list;
  for (const Tensor& tensor : tensors) {
    const std::int64_t row =
        ceil_div(tensor.shape().empty() ? 1 : tensor.shape().back(), channels(wanted.format));
    const Placement own{wanted.format, wanted.width > 0 ? wanted.width : std::max<std::int64_t>(row, 1)};
    list.push_back(tensor.dtype() == DType::f32 ? own : Placement());
  }
  return list;
}

// Each factor keeps 11 bits, and so may a sum of one iteration's terms.
constexpr Tolerance kRoundedFactors{.relative = 2e-3, .of_largest = 2e-3};

bool needs_f16(const Case& row) {
  return row.name.find("_at_f16") != std::string::npos || row.name.find("_in_matrices_") != std::string::npos;
}

bool runs_on(const Case& row, Device device) { return !draws(device) || solved(row).sketch.runs_on_webgl2; }

// A case, compiled.
struct Trial {
  struct Run {
    CommandList commands;
    std::vector<Tensor> inputs;
    std::vector<TensorType> outputs;
    std::vector<Tensor> expected;
  };

  // With a vendor, it has that one's schedules, and the limits of compatibility mode.
  Trial(const Case& row, Device device, std::string_view vendor = "") {
    const Solved& solution = solved(row);
    const Sketch& s = solution.sketch;
    has_callers_textures = s.textures.format != Format::none;
    target = device == Device::chromium_webgl2 ? s.webgl2 : s.target;
    if (!vendor.empty()) {
      target = webgpu_target(vendor, target.bindings, target.binding_bytes);
      target.threads = 128;
    }
    tolerance = target.f16 || target.rounds_quantised ? kRoundedFactors : s.tolerance;
    compiler = std::make_unique<GpuCompiler>(device == Device::chromium_webgl2 ? webgl2_backend(target)
                                                                               : webgpu_backend(target));
    for (const auto& [symbols, inputs, expected] : solution.examples) {
      const Instance instance{solution.graph, symbols};
      const Placement textures = device == Device::native_webgpu ? Placement() : s.textures;
      const Boundary boundary{placements(inputs, textures), placements(expected, textures)};
      calls.push_back({compiler->record(instance, boundary), inputs, instance.output_types(), expected});
    }
  }

  Target target;
  bool has_callers_textures = false;
  Tolerance tolerance;
  std::unique_ptr<GpuCompiler> compiler;
  std::vector<Run> calls;
};

// Each row is compiled once for a device. Dawn takes what Chromium's WebGPU does.
const Trial& trial_of(const Case& row, Device device) {
  static std::map<std::pair<const Case*, Device>, Trial> known;
  if (device == Device::dawn) device = Device::chromium_webgpu;
  if (draws(device)) device = Device::chromium_webgl2;
  return known.try_emplace({&row, device}, row, device, device == Device::compatibility ? "arm" : "")
      .first->second;
}

// A device gives the results of each of a trial's calls.
using Results = std::vector<std::vector<Tensor>>;

const std::shared_ptr<webgpu::Gpu>& native_gpu() {
  static const auto gpu = [] {
    const std::vector<webgpu::Adapter> adapters = webgpu::list_adapters();
    if (adapters.empty()) fail(ErrorCode::device, "WebGPU found no adapter");
    return std::make_shared<webgpu::Gpu>(adapters[0], true);
  }();
  return gpu;
}

// Every buffer starts as NaNs, so that a test sees what kernels leave unwritten.
class PoisonedBuffers : public webgpu::Buffers {
 public:
  using Buffers::Buffers;

  std::shared_ptr<DeviceBuffer> allocate(std::int64_t bytes) override {
    std::shared_ptr<DeviceBuffer> buffer = Buffers::allocate(bytes);
    poison(*buffer);
    given_.push_back(buffer);
    return buffer;
  }

  // Between calls, those that are still in use are the arenas.
  void poison_again() {
    for (const std::weak_ptr<DeviceBuffer>& each : given_) {
      if (const std::shared_ptr<DeviceBuffer> buffer = each.lock()) poison(*buffer);
    }
  }

 private:
  void poison(DeviceBuffer& buffer) {
    write(buffer, 0, std::vector(allocation_of(buffer).bytes, std::byte{0xff}));
  }

  std::vector<std::weak_ptr<DeviceBuffer>> given_;
};

Results on_native_webgpu(const Trial& trial) {
  const auto buffers = std::make_shared<PoisonedBuffers>(native_gpu());
  webgpu::Executor executor(*buffers, *trial.compiler);
  Results results;
  for (const Trial::Run& call : trial.calls) {
    buffers->poison_again();
    const std::vector<AnyTensor> inputs(call.inputs.begin(), call.inputs.end());
    results.push_back(to_host(executor.run(call.commands, inputs, call.outputs)));
    buffers->finish();
  }
  return results;
}

// In the form that web/test/pages/trials.ts reads. Its bytes are appended to `inputs`.
std::string trial_json(const Case& row, Device device, std::ostream& inputs) {
  const auto stored = [&](std::span<const std::byte> bytes) {
    const std::int64_t offset = inputs.tellp();
    inputs.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
    return str("[{},{}]", offset, bytes.size());
  };
  const Trial& trial = trial_of(row, device);
  std::map<std::uint32_t, std::string> shaders;
  std::map<std::uint32_t, std::string> weights;
  const auto call_json = [&](const Trial::Run& call) {
    for (const CommandList::Dispatch& dispatch : call.commands.dispatches) {
      shaders[dispatch.shader] = json_string(trial.compiler->shader(dispatch.shader));
      for (const CommandList::Binding& binding : dispatch.bindings) {
        if (binding.space == CommandList::Space::weight && !weights.contains(binding.index)) {
          weights[binding.index] = stored(trial.compiler->weight(binding.index).bytes());
        }
      }
    }
    const std::vector<std::uint32_t> words = call.commands.encode();
    return str(
        R"({{"commands":{},"inputs":[{}],"outputBytes":[{}]}})", stored(std::as_bytes(std::span(words))),
        join(call.inputs, ",", [&](const Tensor& input) { return stored(input.bytes()); }),
        join(call.expected, ",", [](const Tensor& output) { return str("{}", output.bytes().size()); }));
  };
  const std::string calls = join(trial.calls, ",", call_json);
  const auto entry_json = [](const auto& entry) { return str(R"("{}":{})", entry.first, entry.second); };
  const Target& target = trial.target;
  const std::string halves = target.f16 || target.matrix > 0
                                 ? str(R"({{"matrix":{},"subgroup":{}}})", target.matrix, target.subgroup)
                                 : "null";
  return str(R"({{"name":"{}","halves":{},"sharedBytes":{},"calls":[{}],"shaders":{{{}}},"weights":{{{}}}}})",
             row.name, halves, target.shared_bytes, calls, join(shaders, ",", entry_json),
             join(weights, ",", entry_json));
}

// The rows that --gtest_filter leaves to the current test, whose name is KIND/ROW.
std::set<std::string> rows_to_run() {
  const testing::TestSuite& suite = *testing::UnitTest::GetInstance()->current_test_suite();
  const std::string_view current = testing::UnitTest::GetInstance()->current_test_info()->name();
  const std::string_view kind = current.substr(0, current.find('/') + 1);
  std::set<std::string> rows;
  for (int i = 0; i < suite.total_test_count(); ++i) {
    const std::string_view name = suite.GetTestInfo(i)->name();
    if (suite.GetTestInfo(i)->should_run() && name.starts_with(kind)) rows.emplace(name.substr(kind.size()));
  }
  return rows;
}

// The browser runs all those rows at once, and leaves a file for each result. Dawn, which is its WebGPU,
// runs the cases of precision f16 in Node, where it has a software adapter with f16 and subgroup matrices.
std::filesystem::path replay_table(Device device) {
  const std::string name = std::array{"", "webgpu", "webgl2", "dawn", "compatibility", "relaxed", "fast"}.at(
      static_cast<std::size_t>(device));
  std::filesystem::path folder = "build/kernel-replay-" + name;
  std::filesystem::remove_all(folder);
  std::filesystem::create_directories(folder);
  const std::set<std::string> wanted = rows_to_run();
  std::vector<std::string> trials;
  std::ofstream inputs(folder / "inputs.bin", std::ios::binary);
  for (const Case& row : kernel_cases()) {
    if (wanted.contains(row.name) && runs_on(row, device)) trials.push_back(trial_json(row, device, inputs));
  }
  inputs.close();
  std::ofstream(folder / "trials.json") << "[" << join(trials, ",\n") << "]";
  const std::string command =
      str("PYTHONPATH=bench python3 tests/kernels/replay.py {} build/site {}", name, folder.string());
  EXPECT_EQ(std::system(command.c_str()), 0);  // NOLINT(cert-env33-c): the command is fixed
  return folder;
}

// Nothing, if the device lacks what the case needs.
std::optional<Results> replayed(const Case& row, Device device, const Trial& trial) {
  namespace fs = std::filesystem;
  static std::map<Device, fs::path> folders;
  if (!folders.contains(device)) folders[device] = replay_table(device);
  const fs::path& folder = folders[device];
  const auto read = [&](const std::string& name) {
    std::ifstream file(folder / name, std::ios::binary);
    if (!file) fail(ErrorCode::io, "the browser left no {}", name);
    return std::string(std::istreambuf_iterator(file), {});
  };
  if (fs::exists(folder / (row.name + ".unfit"))) return std::nullopt;
  if (fs::exists(folder / (row.name + ".error"))) raise_error(ErrorCode::device, read(row.name + ".error"));
  Results results(trial.calls.size());
  for (std::size_t call = 0; call < results.size(); ++call) {
    for (const TensorType& type : trial.calls[call].outputs) {
      const std::string bytes = read(str("{}.{}.{}", row.name, call, results[call].size()));
      results[call].emplace_back(type.dtype, type.shape, std::as_bytes(std::span(bytes)));
    }
  }
  return results;
}

void check(const Case& row, Device device) {
  if (!runs_on(row, device)) GTEST_SKIP() << "it has no kernel for any size there";
  const Trial& trial = trial_of(row, device);
  const Target& target = trial.target;
  std::optional<Results> results;
  if (device != Device::native_webgpu) {
    results = replayed(row, device, trial);
  } else if (target.matrix == 0 && (!target.f16 || native_gpu()->target().f16)) {
    results = on_native_webgpu(trial);
  }
  if (!results) {
    ASSERT_FALSE(device == Device::dawn && target.subgroup <= 8) << "Mesa's software adapter has these";
    GTEST_SKIP() << "the adapter lacks " << (target.matrix > 0 ? "subgroup matrices of this size" : "f16");
  }
  for (std::size_t i = 0; i < trial.calls.size(); ++i) {
    EXPECT_TRUE(close((*results)[i], trial.calls[i].expected, trial.tolerance)) << "call " << i;
  }
}

// From the shader's own declarations.
int shared_bytes_of(const std::string& shader) {
  static const std::regex declaration(R"(var<workgroup> \w+: array<(vec\d)?<?(\w*)>?, (\d+)>)");
  int bytes = 0;
  // The expression is tried only where it may match, as a search by it is slow.
  for (auto at = shader.find("var<workgroup>"); at != std::string::npos;
       at = shader.find("var<workgroup>", at + 1)) {
    std::cmatch found;
    if (!std::regex_search(&shader[at], found, declaration, std::regex_constants::match_continuous)) continue;
    const int lanes = found[1].matched ? found.str(1).back() - '0' : 1;
    bytes += lanes * (found[2] == "f16" ? 2 : 4) * std::stoi(found[3]);
  }
  return bytes;
}

class Kernels : public testing::TestWithParam<std::size_t> {
 protected:
  static const Case& row() { return kernel_cases()[GetParam()]; }
};

// Needs no device, so it also runs under the sanitizers.
TEST_P(Kernels, KeepWithinTheTargetsLimits) {
  for (const Device device : {Device::chromium_webgpu, Device::chromium_webgl2}) {
    if (!runs_on(row(), device)) continue;
    const Trial& trial = trial_of(row(), device);
    for (const Trial::Run& call : trial.calls) {
      for (const CommandList::Dispatch& dispatch : call.commands.dispatches) {
        int tensors = 0;
        for (const CommandList::Binding& binding : dispatch.bindings) {
          if (binding.space != CommandList::Space::uniforms) ++tensors;
          const bool is_callers = binding.space <= CommandList::Space::output && trial.has_callers_textures;
          if (!is_callers) {
            EXPECT_LE(std::max(binding.texture.width, binding.texture.height), trial.target.texture_size);
          }
        }
        EXPECT_LE(shared_bytes_of(trial.compiler->shader(dispatch.shader)), trial.target.shared_bytes);
        EXPECT_LE(tensors, trial.target.bindings);
        EXPECT_LE(std::max(dispatch.groups_x, dispatch.groups_y), Target().groups_per_axis);
      }
    }
  }
}

TEST_P(Kernels, OnNativeWebGpu) { check(row(), Device::native_webgpu); }
TEST_P(Kernels, OnChromiumWebGpu) { check(row(), Device::chromium_webgpu); }
TEST_P(Kernels, OnChromiumWebGl2) { check(row(), Device::chromium_webgl2); }

INSTANTIATE_TEST_SUITE_P(, Kernels, testing::Range(std::size_t{0}, kernel_cases().size()),
                         [](const auto& test) { return kernel_cases()[test.param].name; });

// Stand-ins for GPUs that are not at hand. `make test` runs a few rows, and `make test-portability` all.
class Portability : public Kernels {};

TEST_P(Portability, OnRelaxedWebGl2) { check(row(), Device::relaxed_math); }
TEST_P(Portability, OnFastWebGl2) { check(row(), Device::fast_math); }

TEST_P(Portability, OnACompatibilityModeWebGpu) { check(row(), Device::compatibility); }

constexpr std::array kVendors{"amd", "apple", "arm", "intel", "nvidia", "qualcomm"};

TEST_P(Portability, KeepWithinTheThreadsOfCompatibilityMode) {
  for (const char* vendor : kVendors) {
    const Trial trial(row(), Device::native_webgpu, vendor);
    for (const Trial::Run& call : trial.calls) {
      for (const CommandList::Dispatch& dispatch : call.commands.dispatches) {
        const std::string& shader = trial.compiler->shader(dispatch.shader);
        const std::string_view size = "@workgroup_size(";
        EXPECT_LE(std::stoi(shader.substr(shader.find(size) + size.size())), 128) << vendor;
      }
    }
  }
}

TEST_P(Portability, OnNativeWebGpuWithEachVendorsSchedules) {
  for (const char* vendor : kVendors) {
    const Trial trial(row(), Device::native_webgpu, vendor);
    const Results results = on_native_webgpu(trial);
    for (std::size_t i = 0; i < trial.calls.size(); ++i) {
      EXPECT_TRUE(close(results[i], trial.calls[i].expected, trial.tolerance)) << vendor << ", call " << i;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Portability, testing::Range(std::size_t{0}, kernel_cases().size()),
                         [](const auto& test) { return kernel_cases()[test.param].name; });

// Otherwise those rows would pass in f32.
TEST(Matrices, AreChosenForLargeProductsOfPackedWeights) {
  int rows = 0;
  for (const Case& row : kernel_cases()) {
    if (!row.name.starts_with("packed_and_scaled")) continue;
    const Trial& trial = trial_of(row, Device::chromium_webgpu);
    const auto has_matrices = [&](const CommandList::Dispatch& dispatch) {
      return trial.compiler->shader(dispatch.shader).find("subgroupMatrixMultiply") != std::string::npos;
    };
    EXPECT_EQ(std::ranges::count_if(trial.calls[0].commands.dispatches, has_matrices), 2) << row.name;
    ++rows;
  }
  EXPECT_EQ(rows, 2);
}

class HalfKernels : public Kernels {};

TEST_P(HalfKernels, OnDawnWebGpu) { check(row(), Device::dawn); }

std::vector<std::size_t> half_cases() {
  std::vector<std::size_t> positions;
  for (std::size_t i = 0; i < kernel_cases().size(); ++i) {
    if (needs_f16(kernel_cases()[i])) positions.push_back(i);
  }
  return positions;
}

INSTANTIATE_TEST_SUITE_P(, HalfKernels, testing::ValuesIn(half_cases()),
                         [](const auto& test) { return kernel_cases()[test.param].name; });

}  // namespace
}  // namespace weft::test
