#include "formats/language/f16_caches.h"

namespace weft::language {
namespace {

class WithF16Caches final : public ModelFile {
 public:
  explicit WithF16Caches(std::unique_ptr<ModelFile> file) : file_(std::move(file)) {
    name = file_->name;
    bytes = file_->bytes;
    functions = file_->functions;
    documents = file_->documents;
    for (Function& function : functions) {
      for (OwnVariable& own : function.variables) {
        if (own.declaration.dtype != DType::f32 || !own.first || own.first->size() > 0) continue;
        own.declaration.dtype = DType::f16;
        own.first = Tensor(DType::f16, own.first->shape());
      }
    }
  }

  void check_bytes(std::int64_t arrived) override { file_->check_bytes(arrived); }

 private:
  Values build(std::size_t function, const Facts& facts, Graph& graph) const override {
    const Function whole = functions[function].with_variables_shown();
    Import imported = file_->import(function, facts);
    const Graph& wide = imported.graph;
    Values inputs;
    for (const NodeId id : wide.inputs) {
      inputs.push_back(input(graph, whole.inputs[inputs.size()].dtype, wide[id].shape));
    }
    const auto input_of = [&](const Node& node) { return inputs[node.as<attr::Input>().position]; };
    Values copies;
    const auto copy_of = [&](Node node) {
      if (node.op == Op::input) return input_of(node);
      // The piece is what is rounded, so the cache still grows in place.
      if (is_appending(wide, node)) {
        const Value past = input_of(wide[node.operands[0]]);
        return concat({past, cast(copies[node.operands[1]], past.dtype())}, node.as<attr::Concat>().axis);
      }
      for (NodeId& operand : node.operands) operand = copies[operand].id;
      return make(graph, std::move(node));
    };
    Values held;
    for (NodeId id = 0; id < wide.size(); ++id) {
      graph.origin = wide[id].origin;
      held.push_back(copy_of(wide[id]));
      copies.push_back(cast(held.back(), wide[id].dtype));
    }
    graph.assumptions = wide.assumptions;
    graph.choices = wide.choices;
    graph.runtime_sizes = wide.runtime_sizes;
    for (NodeId& id : graph.runtime_sizes.nodes) id = copies[id].id;
    if (imported.needs) throw NeedsFacts{std::move(*imported.needs)};
    Values results;
    for (const NodeId id : wide.outputs) {
      results.push_back(cast(held[id], whole.outputs[results.size()].dtype));
    }
    return results;
  }

  std::unique_ptr<ModelFile> file_;
};

}  // namespace

void store_caches_as_f16(std::unique_ptr<ModelFile>& file) {
  file = std::make_unique<WithF16Caches>(std::move(file));
}

}  // namespace weft::language
