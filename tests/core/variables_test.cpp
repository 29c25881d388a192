// What a variable costs on each native device, counted where the bytes move, and what it starts as.
#include <dlfcn.h>
#include <unistd.h>

#include <set>

#include "backends/gpu/webgpu/driver/buffers.h"
#include "hosts/native/files.h"
#include "hosts/native/loaded_model.h"
#include "hosts/native/native_machine.h"
#include "support/support.h"

namespace weft::test {
namespace {

// The bytes that have been moved into or out of each buffer, by its handle or its address.
std::map<std::uintptr_t, std::int64_t> traffic;
// The next run fails once its kernels have run.
bool fails_late = false;

void note_traffic(const void* buffer, std::uint64_t bytes) {
  traffic[reinterpret_cast<std::uintptr_t>(buffer)] += static_cast<std::int64_t>(bytes);
}

}  // namespace
}  // namespace weft::test

// These stand between the driver and wgpu-native. A buffer that kernels bind cannot be mapped, so the first
// two see every upload, copy and readback.
#define WEFT_WGPUS_OWN(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

void wgpuQueueWriteBuffer(WGPUQueue queue, WGPUBuffer to, uint64_t offset, const void* data, size_t size) {
  weft::test::note_traffic(to, size);
  WEFT_WGPUS_OWN(wgpuQueueWriteBuffer)(queue, to, offset, data, size);
}

void wgpuCommandEncoderCopyBufferToBuffer(WGPUCommandEncoder encoder, WGPUBuffer from, uint64_t from_offset,
                                          WGPUBuffer to, uint64_t offset, uint64_t size) {
  weft::test::note_traffic(from, size);
  weft::test::note_traffic(to, size);
  WEFT_WGPUS_OWN(wgpuCommandEncoderCopyBufferToBuffer)(encoder, from, from_offset, to, offset, size);
}

WGPUFuture wgpuBufferMapAsync(WGPUBuffer buffer, WGPUMapMode mode, size_t offset, size_t size,
                              WGPUBufferMapCallbackInfo info) {
  if (!std::exchange(weft::test::fails_late, false)) {
    return WEFT_WGPUS_OWN(wgpuBufferMapAsync)(buffer, mode, offset, size, info);
  }
  info.callback(WGPUMapAsyncStatus_Error, {}, info.userdata1, info.userdata2);
  return {};
}

namespace weft::test {
namespace {

// Counts what the host moves, and each element that a program's elementwise code loads or stores. Only that
// code can copy or pack a tensor. Its memory starts as NaNs.
class CountingMachine : public cpu::NativeMachine {
 public:
  explicit CountingMachine(bool is_browsers) : NativeMachine(2), is_browsers_(is_browsers) {}

  bool sees_host_memory() const override { return !is_browsers_; }

  cpu::Address allocate(std::size_t bytes) override {
    const cpu::Address address = NativeMachine::allocate(bytes);
    NativeMachine::write(address, std::vector(bytes, std::byte{0xff}));
    ends_[address + bytes] = address;
    return address;
  }
  void release(cpu::Address address) override {
    ends_.erase(ends_.upper_bound(address));
    NativeMachine::release(address);
  }
  void write(cpu::Address to, std::span<const std::byte> bytes) override {
    note(to, std::ssize(bytes));
    NativeMachine::write(to, bytes);
  }
  void read(cpu::Address from, std::span<std::byte> bytes) override {
    note(from, std::ssize(bytes));
    NativeMachine::read(from, bytes);
  }
  void run(cpu::Address program, cpu::Address tensors, int threads) override {
    const simd::Frame frame{std::bit_cast<const std::byte*>(program),
                            std::bit_cast<std::byte* const*>(tensors)};
    for (const simd::Step& step : frame.steps()) {
      const std::int64_t count = product({frame[step.map.sizes].begin(), frame[step.map.sizes].end()});
      for (const simd::Instruction& each : frame[step.map.code]) {
        if (!simd::walks(each.code) || each.place.tensor < 0) continue;
        note(std::bit_cast<cpu::Address>(frame.tensors[each.place.tensor]), count * byte_width(each.dtype));
      }
    }
    NativeMachine::run(program, tensors, threads);
    if (std::exchange(fails_late, false)) fail(ErrorCode::device, "the machine could not read a result back");
  }

 private:
  void note(cpu::Address address, std::int64_t bytes) const {
    const auto block = ends_.upper_bound(address);
    if (block != ends_.end() && block->second <= address) traffic[block->second] += bytes;
  }

  bool is_browsers_;
  std::map<cpu::Address, cpu::Address> ends_;  // the start of each block, by its end
};

enum class Host : std::uint8_t { cpu, browsers_cpu, webgpu };

// A model of one function, which is built here.
class BuiltFile final : public ModelFile {
 public:
  BuiltFile(Function function, std::function<Values(const Values&)> body) : body_(std::move(body)) {
    functions = {std::move(function)};
  }

 private:
  Values build(std::size_t function, const Facts& facts, Graph& graph) const override {
    return body_(arguments(function, facts, graph));
  }

  std::function<Values(const Values&)> body_;
};

Program built(Function function, std::function<Values(const Values&)> body) {
  return {std::make_shared<BuiltFile>(std::move(function), std::move(body)), 0};
}

// A number is a fixed size, and anything else the name of an open one.
Declaration declare(std::string name, const std::vector<std::string>& dims, DType dtype = DType::f32) {
  std::vector<DeclaredDim> shape;
  for (const std::string& dim : dims) {
    shape.push_back(std::isdigit(dim[0]) != 0 ? DeclaredDim{std::stoi(dim), ""} : DeclaredDim{-1, dim});
  }
  return {std::move(name), dtype, shape};
}

// A stream of calls on a device, each checked against the reference evaluator's own stream.
class Variables : public testing::TestWithParam<Host> {
 protected:
  void open(Program opened, const std::map<std::string, std::string>& carried) {
    program = std::make_unique<Program>(std::move(opened));
    values = VariableValues(program->signature(), link_variables(program->signature(), carried));
    expected = values;
  }

  // The pasts and presents of an ONNX decoder.
  void open_decoder(const std::string& path) {
    Module module = open_module(path, {});
    std::map<std::string, std::string> carried;
    for (const Declaration& output : module.program(0).outputs()) {
      if (output.name.starts_with("present")) {
        carried[output.name] = "past_key_values" + output.name.substr(7);
      }
    }
    open(module.program(0), carried);
  }

  void open_group_query_decoder() {
    const std::string path = str("{}decoder-{}.onnx", testing::TempDir(), ::getpid());
    // More queries share a head of keys than any tile has rows.
    const std::string command = str(
        "PYTHONPATH=bench python3 -c \"import decoder, onnx; onnx.save(decoder.Decoder(layers=1, hidden=112, "
        "heads=14, kv_heads=1, intermediate=8, vocabulary=30, positions=300).model(), '{}')\"",
        path);
    ASSERT_EQ(std::system(command.c_str()), 0);  // NOLINT(cert-env33-c): the command is fixed
    open_decoder(path);
    ::unlink(path.c_str());
  }

  std::vector<Tensor> run(const std::vector<Tensor>& given) {
    const std::vector<AnyTensor> inputs = values.complete(*program, given);
    Call call = call_on(*program, inputs);
    return values.advance(gpu ? gpu->run(call, inputs, values.variables(), cpu, nullptr)
                              : cpu.run(call, inputs, values.variables()));
  }

  void step(const std::vector<Tensor>& given) {
    const std::vector<Tensor> inputs = to_host(expected.complete(*program, given));
    Call call(*program, inputs);
    const std::vector<Tensor> outputs = run_to_end(call, inputs);
    ASSERT_TRUE(close(run(given), expected.advance({outputs.begin(), outputs.end()}), kTolerance));
  }

  static std::vector<AnyTensor> held_by(VariableValues& stream) {
    std::vector<AnyTensor> held;
    for (std::size_t i = 0; i < stream.variables().size(); ++i) {
      held.push_back(stream[i].value_or(AnyTensor()));
    }
    return held;
  }

  void check_values() {
    EXPECT_TRUE(close(to_host(held_by(values)), to_host(held_by(expected)), kTolerance));
  }

  // Those of the values, which must all be on the device.
  std::set<std::uintptr_t> buffers() {
    std::set<std::uintptr_t> all;
    for (const AnyTensor& value : held_by(values)) {
      if (value.buffer() == nullptr) throw std::logic_error("a variable is on the host");
      all.insert(
          gpu ? reinterpret_cast<std::uintptr_t>(webgpu::Buffers::allocation_of(*value.buffer()).buffer.get())
              : cpu::Buffers::address_of(*value.buffer()));
    }
    return all;
  }

  // The bytes that a step moves into or out of the variables, where they are before it or after.
  std::int64_t traffic_of(const std::vector<Tensor>& given) {
    std::set<std::uintptr_t> watched = buffers();
    traffic.clear();
    step(given);
    watched.merge(buffers());
    std::int64_t total = 0;
    for (const std::uintptr_t buffer : watched) total += traffic[buffer];
    return total;
  }

  // A prompt, and then tokens until the capacity of 256 has doubled. `row` is the bytes of one position in
  // all the caches. A GPU's kernel writes those as it computes them, and the CPU copies them in.
  void decode(std::int64_t row,
              const std::function<std::vector<Tensor>(std::int64_t, std::int64_t)>& inputs_at) {
    step(inputs_at(0, 230));
    for (std::int64_t past = 230; past < 280 && !HasFailure(); ++past) {
      const std::set<std::uintptr_t> before = buffers();
      const std::int64_t read_and_written = past == 256 ? 2 * past * row : 0;
      EXPECT_EQ(traffic_of(inputs_at(past, 1)), read_and_written + (gpu ? 0 : row)) << "after " << past;
      EXPECT_EQ(buffers() == before, past != 256) << "after " << past;
    }
    check_values();
  }

  Tensor tokens(std::int64_t batch, std::int64_t count) {
    Ints ids(batch * count);
    for (std::int64_t& id : ids) id = random.between(0, 29);
    return make_tensor(DType::i64, {batch, count}, ids);
  }

  static Tensor ones(std::int64_t batch, std::int64_t count) {
    return make_tensor(DType::i64, {batch, count}, Ints(batch * count, 1));
  }

  static constexpr Tolerance kTolerance{.relative = 1e-4, .of_largest = 1e-4};

  Random random{1};
  cpu::Device cpu{std::make_unique<CountingMachine>(GetParam() == Host::browsers_cpu)};
  std::unique_ptr<GpuRunner> gpu =
      open_gpu(GetParam() == Host::webgpu ? Device::webgpu : Device::cpu, Precision::f32);
  std::unique_ptr<Program> program;
  VariableValues values;
  VariableValues expected;
};

TEST_P(Variables, OnATokenOfAnExportedLlamaOnlyTheNewRowMoves) {
  open_decoder("tests/transformers/twins/llama/onnx/model.onnx");
  decode(4 * 2 * 8 * 4, [&](std::int64_t past, std::int64_t fresh) {
    return std::vector{tokens(1, fresh), ones(1, past + fresh),
                       make_tensor(DType::i64, {1, fresh}, range(past, past + fresh))};
  });
}

TEST_P(Variables, OnATokenOfGroupQueryAttentionOnlyTheNewRowMoves) {
  open_group_query_decoder();
  decode(2 * 2 * 8 * 4, [&](std::int64_t past, std::int64_t fresh) {
    return std::vector{tokens(2, fresh), ones(2, past + fresh)};
  });
}

TEST_P(Variables, OnATokenWithACacheOfF16OnlyTheNewRowMoves) {
  const auto attend = [](const Values& in) {
    const Value present = concat({in[2], in[1]}, 1);
    const Value wide = cast(present, DType::f32);
    return Values{matmul(matmul(in[0], transpose(wide, {0, 2, 1})), wide), present};
  };
  open(built({.inputs = {declare("queries", {"3", "7", "10"}),
                         declare("piece", {"3", "fresh", "10"}, DType::f16),
                         declare("past", {"3", "past", "10"}, DType::f16)},
              .outputs = {{"y"}, {"present"}}},
             attend),
       {{"present", "past"}});
  decode(3 * 10 * 2, [&](std::int64_t, std::int64_t fresh) {
    return std::vector{random.tensor(DType::f32, {3, 7, 10}), random.tensor(DType::f16, {3, fresh, 10})};
  });
}

TEST_P(Variables, OnATokenOfALanguageModelAtF16OnlyHalfARowMoves) {
  open(open_module("tests/stored/v2/language.weft", {}, Precision::f16).program(0), {});
  step({tokens(1, 20)});
  const std::set<std::uintptr_t> before = buffers();
  EXPECT_EQ(traffic_of({tokens(1, 1)}), gpu ? 0 : 2 * 16 * 2);
  EXPECT_EQ(buffers(), before);
}

// Padding takes the graph's other form, which writes the caches whole.
TEST_P(Variables, OnPaddingThatComesAndGoesTheCachesAreRight) {
  open_group_query_decoder();
  step({tokens(2, 3), ones(2, 3)});
  for (std::int64_t length = 4; length < 10; ++length) {
    Tensor mask = ones(2, length);
    if (length == 6 || length == 7) mask.data<std::int64_t>()[0] = 0;
    step({tokens(2, 1), mask});
  }
  check_values();
}

Program sum_and_history(const std::function<Value(Value sum, Value history)>& result) {
  return built(
      {.inputs = {declare("x", {"2", "1"}), declare("sum", {"2", "1"}), declare("past", {"2", "past"})},
       .outputs = {{"y"}, {"next"}, {"present"}}},
      [result](const Values& in) {
        const Value sum = in[1] + in[0];
        const Value history = concat({in[2], -in[0]}, 1);
        return Values{result(sum, history), sum, history};
      });
}

std::map<std::string, std::string> both_carried() { return {{"next", "sum"}, {"present", "past"}}; }

TEST_P(Variables, OnARunThatFailsAfterItsKernelsNothingChanges) {
  open(sum_and_history([](Value sum, Value history) { return history * sum; }), both_carried());
  // Also as the first run, and where the capacity doubles.
  for (int length = 0; length < 260; ++length) {
    if (length < 3 || length > 254) {
      fails_late = true;
      EXPECT_NE(error_of([&] { run({random.tensor(DType::f32, {2, 1})}); }).find("could not read"),
                std::string::npos);
      check_values();
    }
    step({random.tensor(DType::f32, {2, 1})});
  }
  check_values();
}

TEST_P(Variables, OnAStepOneThatDoesNotGrowStaysOnTheDevice) {
  open(sum_and_history([](Value, Value history) { return history; }), {{"next", "sum"}});
  const auto inputs = [&] {
    return std::vector{random.tensor(DType::f32, {2, 1}), Tensor(DType::f32, {2, 5})};
  };
  step(inputs());
  // The CPU's sum loads the one and stores the other.
  for (int i = 0; i < 4; ++i) EXPECT_EQ(traffic_of(inputs()), gpu ? 0 : 2 * 8);
  check_values();
}

// A step in f64 reads the cache, and the stage after it reads the cache again and appends to it.
TEST_P(Variables, OnSeveralStagesTheyAreRight) {
  open(sum_and_history([](Value sum, Value history) {
         const Value total = cast(reduce(Fn::add, cast(history, DType::f64), {1}), DType::f32);
         const Value mixed = matmul(total * sum, reshape(slice_axis(total, 0, 0, 1), {1, 1}));
         return concat({history, mixed}, 1) * mixed;
       }),
       both_carried());
  ASSERT_GT(Call(*program, to_host(values.complete(*program, {{Tensor(DType::f32, {2, 1})}})))
                .resolved()
                .variant->staging.stages.size(),
            2);
  for (int i = 0; i < 6; ++i) step({random.tensor(DType::f32, {2, 1})});
  check_values();
}

TEST_P(Variables, OnOneWhoseValueChoosesTheGraphItIsRead) {
  const auto repeat = [](const Values& in) {
    if (in[1].op() != Op::literal) throw NeedsFacts{.values = {1}};
    const auto count = static_cast<std::int64_t>(splat_number(in[1]).value_or(-1)) + 1;
    return Values{broadcast(in[0], {count}), cast(in[0], DType::i32) + in[1]};
  };
  open(built({.inputs = {declare("x", {"1"}), declare("count", {"1"}, DType::i32)},
              .outputs = {{"y"}, {"next", DType::i32}}},
             repeat),
       {{"next", "count"}});
  for (const double x : {2, 1, 4}) step({make_tensor(DType::f32, {1}, std::vector{x})});
  EXPECT_EQ(run({Tensor(DType::f32, {1})})[0].size(), 8);
}

TEST_P(Variables, OnTwoContinuationsOfOnePastEachKeepsItsOwn) {
  open(sum_and_history([](Value sum, Value) { return sum; }), both_carried());
  step({random.tensor(DType::f32, {2, 1})});
  std::pair fork(values, expected);
  for (int i = 0; i < 6; ++i) {
    step({random.tensor(DType::f32, {2, 1})});
    std::swap(values, fork.first);
    std::swap(expected, fork.second);
    check_values();
  }
}

std::string name_of_host(const testing::TestParamInfo<Host>& test) {
  return std::array{"Cpu", "BrowsersCpu", "WebGpu"}.at(static_cast<std::size_t>(test.param));
}

INSTANTIATE_TEST_SUITE_P(, Variables, testing::Values(Host::cpu, Host::browsers_cpu, Host::webgpu),
                         name_of_host);

// Of a variable [batch, length], beside an input [batch, fresh]. `declared` is what the file calls the
// output's dims.
Ints first_shape_for(const std::function<Value(Value x, Value past)>& next,
                     const std::string& batch = "batch",
                     const std::vector<std::string>& declared = {"batch", "length"}) {
  const Program program =
      built({.inputs = {declare("x", {"batch", "fresh"}), declare("past", {batch, "length"})},
             .outputs = {declare("present", declared)}},
            [&](const Values& in) { return Values{next(in[0], in[1])}; });
  const std::array<std::optional<Ints>, 2> given{Ints{3, 5}};
  return first_shape(program.signature(), program.imported_graph(), {1, 0}, given);
}

TEST(FirstShape, FollowsWhatTheGraphDoesWhateverTheFileCallsIt) {
  const auto appended = [](Value x, Value past) { return concat({past, x}, 1); };
  const auto window = [&](Value x, Value past) {
    const Value all = appended(x, past);
    return slice_axis(all, 1, 0, min(all.dim(1), 8));
  };
  EXPECT_EQ(first_shape_for(appended), (Ints{3, 0}));
  EXPECT_EQ(first_shape_for(window), (Ints{3, 0}));
  EXPECT_EQ(first_shape_for([](Value, Value past) { return -past; }, "batch", {"batch", "other"}),
            (Ints{3, 1}));
  EXPECT_EQ(first_shape_for([](Value x, Value past) { return x + past; }, "rows", {"batch", "fresh"}),
            (Ints{1, 1}));
}

TEST(FirstShape, FollowsTheFileWhileImportWaitsForACall) {
  const auto waits = [](Value, Value) -> Value { throw NeedsFacts{}; };
  EXPECT_EQ(first_shape_for(waits, "rows", {"rows", "total"}), (Ints{1, 0}));
  EXPECT_EQ(first_shape_for(waits), (Ints{3, 1}));
}

}  // namespace
}  // namespace weft::test
