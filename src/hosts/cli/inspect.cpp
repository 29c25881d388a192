// weft inspect
#include <set>

#include "backends/gpu/gpu_compiler.h"
#include "backends/gpu/steps.h"
#include "backends/gpu/webgl2/backend.h"
#include "backends/gpu/webgpu/backend.h"
#include "hosts/cli/commands.h"
#include "hosts/native/files.h"
#include "hosts/native/runner.h"
#include "runtime/variable_values.h"

namespace weft {
namespace {

struct Step {
  std::string device;
  StepDescription description;
  std::optional<std::uint32_t> shader;  // none for a CPU step
};

struct Report {
  std::string device;
  std::vector<Step> steps;
  std::vector<std::string> shaders;
  std::vector<Condition> guards;
  std::vector<Condition> tuning;
  std::int64_t activation_bytes = 0;
  std::int64_t peak_live_bytes = 0;
  std::int64_t weight_bytes = 0;
  std::size_t dispatches = 0;
};

void report_stage(Report& report, GpuCompiler& compiler, const Instance& instance,
                  std::set<std::uint32_t>& weights) {
  const CommandList& list = compiler.record(instance);
  const Plan& plan = compiler.plan(instance);
  report.guards.insert(report.guards.end(), plan.guards.begin(), plan.guards.end());
  report.tuning.insert(report.tuning.end(), plan.tuning.begin(), plan.tuning.end());
  auto next = list.dispatches.begin();
  for (const StepDescription& description : describe_dispatches(plan, instance.symbols)) {
    const CommandList::Dispatch& dispatch = *next++;
    report.steps.push_back({report.device, description, dispatch.shader});
    if (dispatch.shader == report.shaders.size()) report.shaders.push_back(compiler.shader(dispatch.shader));
    for (const CommandList::Binding& binding : dispatch.bindings) {
      if (binding.space == CommandList::Space::weight && weights.insert(binding.index).second) {
        report.weight_bytes += binding.bytes;
      }
    }
  }
  std::int64_t activation_bytes = 0;
  for (const CommandList::Binding& arena : list.arenas) activation_bytes += arena.bytes;
  report.activation_bytes = std::max(report.activation_bytes, activation_bytes);
  report.peak_live_bytes = std::max(report.peak_live_bytes, list.peak_live_bytes);
  report.dispatches += list.dispatches.size();
}

// A graph that has run-time sizes is run, on the reference evaluator, as its later sizes come from its
// results.
Report report_plan(Call& call, const std::vector<Tensor>& inputs, const std::string& device,
                   GpuBackend backend) {
  GpuCompiler compiler(std::move(backend));
  Report report{.device = device};
  std::set<std::uint32_t> weights;
  visit_stages(call, inputs,
               [&](const Staging::Stage& stage, const Ints& symbols, std::span<const Tensor> operands) {
                 if (stage.why_on_cpu.empty()) {
                   report_stage(report, compiler, {stage.graph, symbols}, weights);
                 } else {
                   report.steps.push_back({"cpu", describe_cpu_step(stage)});
                 }
                 return call.segment().reads.empty() ? std::vector<Tensor>(stage.graph->outputs.size())
                                                     : run_on_reference(stage, symbols, operands);
               });
  return report;
}

std::string plan_json(const Report& report) {
  const auto step_json = [&](const Step& step) {
    return str(R"({{"device":"{}",{},"shader":{}}})", step.device, json_fields(step.description),
               step.shader ? str("{}", *step.shader) : "null");
  };
  return str(R"({{"steps":[{}],"dispatches":{},"shaders":{},"weightBytes":{},"activationBytes":{},)"
             R"("peakLiveBytes":{}}})",
             join(report.steps, ",", step_json), report.dispatches, report.shaders.size(),
             report.weight_bytes, report.activation_bytes, report.peak_live_bytes);
}

void print_plan(const Report& report) {
  fmt::println(
      "plan for {}: {} dispatches, {} shaders, {} bytes of weights, {} bytes of activations ({} live at the "
      "peak)",
      report.device, report.dispatches, report.shaders.size(), report.weight_bytes, report.activation_bytes,
      report.peak_live_bytes);
  for (const Condition& guard : report.guards) fmt::println("  while {}", to_string(guard));
  for (const Condition& range : report.tuning) fmt::println("  tuned for {}", to_string(range));
  for (std::size_t i = 0; i < report.steps.size(); ++i) {
    const Step& step = report.steps[i];
    fmt::println("{:4}  {} -> {}  {}{}", i, step.description.kernel, step.description.result,
                 step.shader ? str("shader {}  ", *step.shader) : "", step.description.origin);
  }
}

void print_signature(const Function& function) {
  fmt::println("function {}", function.name);
  for (const Declaration& input : function.inputs) {
    fmt::println("  input   {}  {}", input.name, type_text(input));
  }
  for (const Declaration& output : function.outputs) {
    fmt::println("  output  {}  {}", output.name, type_text(output));
  }
  for (const OwnVariable& variable : function.variables) {
    fmt::println("  keeps   {}  {}", variable.declaration.name, type_text(variable.declaration));
  }
}

}  // namespace

void inspect_command(const Options& options) {
  Module module = open_module(options.model, options.load.dims, options.load.precision);
  const bool wants_shaders = !options.shaders.empty();
  std::shared_ptr<const Graph> graph;
  Report report;
  if (options.plan || wants_shaders || options.graph || !options.load.function.empty()) {
    Program& program = module.program(module.find(options.load.function));
    const std::string device = options.shaders == "glsl" ? "webgl2" : options.planned_device;
    std::optional<GpuBackend> backend;
    if (options.plan || wants_shaders) {
      backend = device == "webgl2" ? webgl2_backend() : webgpu_backend(local_target(options.load.precision));
    }
    // A graph that is for no device keeps its composites.
    program.use(backend ? backend->supports : [](const Graph&, const Node&) { return true; });
    graph = program.general_graph();
    if (backend || (options.graph && !graph)) {
      const std::vector<Tensor> inputs =
          with_first_values(program, given_or_sample_inputs(options, program.inputs()));
      Call call(program, inputs);
      if (backend) {
        report = report_plan(call, inputs, device, *backend);
      } else if (!call.resolved().variant->wanted.empty()) {
        visit_stages(call, inputs);
      }
      graph = call.resolved().variant->graph;
    }
  }
  module.check();
  if (options.json) {
    std::string fields =
        str(R"("name":{},"functions":{})", json_string(module.name()), functions_json(module));
    if (options.graph) fields += str(R"(,"graph":{})", json_string(to_string(*graph)));
    if (options.plan) fields += str(R"(,"plan":{})", plan_json(report));
    if (wants_shaders) fields += str(R"(,"shaders":[{}])", join(report.shaders, ",", json_string));
    return fmt::println("{{{}}}", fields);
  }
  if (!wants_shaders) fmt::println("{}", module.name());
  for (std::size_t i = 0; !wants_shaders && i < module.size(); ++i) print_signature(module.signature(i));
  if (options.graph) fmt::print("{}", to_string(*graph));
  if (options.plan) print_plan(report);
  for (std::size_t i = 0; wants_shaders && i < report.shaders.size(); ++i) {
    fmt::println("// shader {}\n{}", i, report.shaders[i]);
  }
}

}  // namespace weft
