// Answers the requests that run a call, or one stage of it, on the CPU, and those about its variables.
#include "hosts/wasm/imports.h"
#include "hosts/wasm/session.h"

namespace weft::wire {
namespace {

using AnyTensors = std::vector<AnyTensor>;

std::optional<AnyTensors> run_stage(const Session& session, CpuRun& run, const Staging::Stage& stage,
                                    const Ints& symbols, std::span<const AnyTensor> operands) {
  if (session.cpu && stage.why_on_cpu.empty()) {
    return session.cpu->run_kernels(stage, symbols, operands, kept_outputs(run.call, stage, run.variables));
  }
  const std::vector<Tensor> inputs = to_host(operands);
  const std::optional<std::vector<Tensor>> results =
      session.cpu ? session.cpu->interpreter->advance(stage, symbols, inputs, run.progress, host_should_pause)
                  : run_on_reference(stage, symbols, inputs);
  if (!results) return std::nullopt;
  return AnyTensors(results->begin(), results->end());
}

Finished hand_over(Session& session, const AnyTensors& results, std::span<const Variable> variables) {
  Finished reply;
  for (int i = 0; i < std::ssize(results); ++i) {
    const bool stays = std::ranges::count(variables, i, &Variable::output) > 0;
    reply.results.push_back(
        {results[i].dtype(), results[i].shape(), {stays ? Tensor() : to_host({&results[i], 1})[0]}});
  }
  for (const Variable& variable : variables) {
    session.kept[++session.last_handle] = results[variable.output];
    reply.handles.push_back(session.last_handle);
  }
  return reply;
}

// The session has the run only while it is paused, so a fault ends it.
Ran advance(Session& session, std::unique_ptr<CpuRun> run) {
  const auto run_one = [&](const auto&... stage) { return run_stage(session, *run, stage...); };
  const auto read = [](std::span<const AnyTensor> sizes) { return read_sizes(to_host(sizes)); };
  Call& call = run->call;
  const std::optional<int> only = run->only;
  const std::optional<AnyTensors> results =
      only ? run_one(call.segment().stages[*only], call.resolved().symbols, run->operands)
           : run->frame.advance(call, run_one, read);
  if (results && !only) call.enforce_checks(to_host(run->frame.evidence(call)));
  if (results) return hand_over(session, *results, run->variables);
  session.paused = std::move(run);
  return Paused{};
}

}  // namespace

Ran answer(Session& session, const Run& request) {
  if (request.only) {
    auto run = std::make_unique<CpuRun>(session.call_of(request.call, arguments_of(request.call)));
    ensure(request.only->stage < std::ssize(run->call.segment().stages), "the stage was planned");
    run->only = request.only->stage;
    for (Tensor& operand : tensors_of(request.only->operands)) run->operands.emplace_back(std::move(operand));
    return advance(session, std::move(run));
  }
  AnyTensors inputs;
  for (const Operand& input : request.call.inputs) {
    inputs.push_back(input.handle ? session.kept.at(*input.handle)
                                  : tensor_of(input.dtype, input.shape, input.bytes.value_or(Bytes())));
  }
  auto run =
      std::make_unique<CpuRun>(call_on(session.module->program(request.call.callee.value_or(0)), inputs));
  for (const auto [input, output] : request.variables) run->variables.push_back({input, output});
  run->frame = Frame<AnyTensor>(std::move(inputs));
  return advance(session, std::move(run));
}

Ran answer(Session& session, const Continue& request) {
  std::unique_ptr<CpuRun> run = std::move(session.paused);
  // It came to a part that had not been fetched, and unwound.
  if (run == nullptr) return Restart{};
  return request.abandons ? Finished{} : advance(session, std::move(run));
}

Operands answer(Session& session, const FirstValues& request) {
  const Program& program = session.module->program(request.callee);
  std::vector<std::optional<Ints>> given;
  for (const std::optional<Type>& type : request.given) {
    given.push_back(type ? std::optional(type->shape) : std::nullopt);
  }
  Operands reply;
  for (const auto [input, output] : request.variables) {
    if (const std::optional<Tensor> first =
            first_elements(program.signature(), {input, output}, request.seed)) {
      reply.operands.push_back({.dtype = first->dtype(), .shape = first->shape(), .bytes = Bytes{*first}});
      continue;
    }
    reply.operands.push_back(
        {program.whole_signature().inputs.at(input).dtype,
         first_shape(program.whole_signature(), program.imported_graph(), {input, output}, given)});
  }
  return reply;
}

Elements answer(Session& session, const Fetch& request) {
  return elements_of(to_host({&session.kept.at(request.handle), 1})[0]);
}

Done answer(Session& session, const Release& request) {
  for (const std::int64_t handle : request.handles) session.kept.erase(handle);
  return {};
}

}  // namespace weft::wire
