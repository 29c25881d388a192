// Writes each distinct matmul, convolution and attention of some models under many schedules, as JSON, for
// bench/tune.py to time. Usage: weft_tune f32|f16|matrices|scaled COUNT MODEL...
#include <algorithm>
#include <random>
#include <set>

#include "backends/gpu/schedule/schedule.h"
#include "backends/gpu/webgpu/backend.h"
#include "backends/gpu/webgpu/kernels.h"
#include "base/math.h"
#include "hosts/native/files.h"
#include "plan/fusion.h"

namespace weft {
namespace {

using Builds = std::function<void(Fused&)>;

bool is_never_folded(const Expr&) { return false; }

std::string candidate_json(const Fusion& fusion, const Group& group, const std::string& problem,
                           const Ints& schedule, const Builds& build) {
  Fused k(fusion.graph, fusion.storage, group, {fusion.storage[group.root()].value_or(Storage())});
  build(k);
  const auto binding_json = [&](const ir::Binding& binding) {
    const auto [id, is_own] = binding.tensor;
    const Storage storage = is_own ? k.own[id] : fusion.storage[id].value_or(Storage());
    return str(R"({{"bytes":{},"weight":{}}})",
               round_up(product(storage.shape).constant() * byte_width(storage.dtype), 16),
               !is_own && fusion.is_weight[id]);
  };
  const auto dispatch_json = [&](const Fused::Dispatch& dispatch) {
    const ir::Kernel& kernel = dispatch.code;
    return str(R"({{"problem":"{}","schedule":{},"follows":{},"groups":{},"bindings":[{}],"shader":{}}})",
               problem, schedule, &dispatch != k.dispatches.data(), kernel.groups,
               join(kernel.bindings, ",", binding_json), json_string(print_wgsl(kernel).text()));
  };
  return join(k.dispatches, ",\n", dispatch_json);
}

// Halves, keeps or doubles it.
void vary(int& value, int most, std::minstd_rand& random) {
  value = std::clamp((value << random() % 3) / 2, 1, most);
}

// Staging comes and goes too, unless f16 needs it.
ContractSchedule varied(const ContractSchedule& chosen, const ContractSize& size, const Target& target,
                        std::minstd_rand& random) {
  while (true) {
    ContractSchedule s = chosen;
    s.staged = s.f16 || (size.rows != 1 && random() % 2 == 0);
    vary(s.rows, size.rows == 1 ? 1 : s.matrix > 0 ? 4 : 8, random);
    vary(s.quads, s.matrix > 0 ? 4 : 2, random);
    vary(s.threads_across, 32, random);
    vary(s.threads_down, size.rows == 1 ? 1 : 64, random);
    vary(s.split_k, 128, random);
    vary(s.unroll, s.staged || size.right_is_packed ? 8 : 4, random);
    if (s.threads() <= 256 && (!s.staged || shared_bytes(s, size) <= target.shared_bytes)) return s;
  }
}

AttentionSchedule varied(const AttentionSchedule& chosen, const AttentionSize& size, const Target& target,
                         std::minstd_rand& random) {
  while (true) {
    AttentionSchedule s = chosen;
    s.prefetches = false;
    vary(s.rows, 8, random);
    vary(s.key_quads, 4, random);
    vary(s.threads_across, 32, random);
    vary(s.threads_down, 64, random);
    vary(s.depth_steps, std::max(chosen.depth_steps, 16), random);
    vary(s.key_steps, s.block_keys() / 4, random);
    vary(s.unroll, 16, random);
    s.value_quads = value_quads_for(ceil_div(size.columns.constant(), 4), s.threads_across);
    s.groups = random() % 4 == 0 ? 0 : 132 * static_cast<int>(2 + random() % 12);
    if (s.threads() >= 32 && s.threads() <= 256 && s.suits_its_matrices() &&
        shared_bytes(s, size) <= target.shared_bytes) {
      return s;
    }
  }
}

// A problem's name, and what writes its candidates: the chosen schedule, or a neighbour.
struct Problem {
  std::string name;
  std::function<std::pair<Ints, Builds>(bool is_chosen)> candidate;
};

Problem product_problem(const Fusion& fusion, const Group& group, const Target& target,
                        std::minstd_rand& random) {
  const ContractSize size = contract_size(fusion.graph, fusion.storage, fusion.graph[group.anchor]);
  Guards guards({});
  const ContractSchedule chosen =
      choose_schedule(size, factors_of(fusion.graph, fusion.storage, group, target), target, guards);
  return {str("{} {} {} {} {}{}", size.batch, size.rows, size.columns, size.depth, size.taps,
              size.right_is_transposed ? " transposed" : ""),
          [=, &random](bool is_chosen) -> std::pair<Ints, Builds> {
            const ContractSchedule s = is_chosen ? chosen : varied(chosen, size, target, random);
            return {
                {s.rows, s.quads, s.threads_across, s.threads_down, s.split_k, s.unroll, s.staged ? 1 : 0},
                [s](Fused& k) {
                  contract_template(k, s, is_never_folded);
                  k.end_dispatch("");
                }};
          }};
}

Problem attention_problem(const Fusion& fusion, const Group& group, const Target& target,
                          std::minstd_rand& random) {
  const AttentionSize size = attention_size(fusion.graph, fusion.graph[group.anchor]);
  Guards guards({});
  const AttentionSchedule chosen = choose_schedule(size, group.rounds_factors, target, guards);
  return {str("attention {} {} {} {}", size.batch, size.rows, size.keys, size.depth),
          [=, &random](bool is_chosen) -> std::pair<Ints, Builds> {
            const AttentionSchedule s = is_chosen ? chosen : varied(chosen, size, target, random);
            return {{s.rows, s.key_quads, s.threads_across, s.threads_down, s.depth_steps, s.key_steps,
                     s.groups, s.unroll},
                    [s](Fused& k) { attention_template(k, s, is_never_folded, ""); }};
          }};
}

Target target_for(std::string_view arithmetic) {
  Target target = webgpu_target("nvidia", 8, 1 << 30);
  target.shared_bytes = 48 << 10;
  if (!contains(std::array<std::string_view, 4>{"f32", "f16", "matrices", "scaled"}, arithmetic)) {
    throw std::invalid_argument("the arithmetic is f32, f16, matrices or scaled");
  }
  target.f16 = arithmetic == "f16" || arithmetic == "matrices";
  target.rounds_quantised = arithmetic == "scaled";
  if (arithmetic == "matrices" || target.rounds_quantised) use_matrices(target, 16, 32);
  return target;
}

void write_candidates(const Target& target, std::size_t count, std::span<char*> models) {
  std::minstd_rand random;  // NOLINT(cert-msc51-cpp): the sample should repeat
  std::set<std::string> seen;
  std::vector<std::vector<std::string>> by_rank(count);
  for (const char* path : models) {
    Module module = open_module(path, {});
    Program& program = module.program(module.find(""));
    if (!program.general_graph()) unsupported("{} must have fixed sizes", path);
    const Fusion fusion = fuse(*program.general_graph(), webgpu_backend(target));
    for (const auto& [group, outputs] : fusion.steps) {
      const Node& node = fusion.graph[std::max(group.anchor, 0)];
      if (!is_contraction(fusion.graph, node) && node.op != Op::attention) continue;
      const Problem problem =
          (node.op == Op::attention ? attention_problem : product_problem)(fusion, group, target, random);
      if (!seen.insert(problem.name).second) continue;
      for (std::size_t i = 0; i < count; ++i) {
        const auto [schedule, build] = problem.candidate(i == 0);
        by_rank[i].push_back(candidate_json(fusion, group, problem.name, schedule, build));
      }
    }
  }
  // Every problem gets its turn early, in case the timing is cut short.
  fmt::println("[{}]", join(by_rank, ",\n", [](const auto& row) { return join(row, ",\n"); }));
}

}  // namespace
}  // namespace weft

int main(int argc, char** argv) {
  try {
    if (argc < 4) throw std::invalid_argument("usage: weft_tune f32|f16|matrices|scaled COUNT MODEL...");
    weft::write_candidates(weft::target_for(argv[1]), std::stoul(argv[2]), std::span(argv, argc).subspan(3));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "weft_tune: %s\n", error.what());
    return 1;
  }
}
