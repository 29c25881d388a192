// Walks an ONNX graph and hands each node to its operator's importer.
#include "import/onnx/onnx.h"

#include <set>

#include "import/common/refusals.h"
#include "import/onnx/context.h"

namespace weft::onnx {
namespace {

constexpr std::string_view kPage = "docs/onnx.md";
constexpr std::int64_t kOldestOpset = 7;
constexpr std::int64_t kNewestOpset = 26;
// Larger constants stay in the file until a device asks for them.
constexpr std::int64_t kMaxLoadedElements = 4096;

const std::map<std::string_view, const Operator*>& operators() {
  static const auto table = [] {
    std::map<std::string_view, const Operator*> all;
    for (const auto family :
         {elementwise_operators(), shape_operators(), indexing_operators(), reduction_operators(),
          linear_operators(), window_operators(), resize_operators(), scatter_operators(),
          ordering_operators(), einsum_operators(), patch_operators(), sampling_operators(),
          spectral_operators(), attention_operators(), loss_operators(), recurrent_operators()}) {
      for (const Operator& op : family) all.emplace(op.name, &op);
    }
    return all;
  }();
  return table;
}

const Operator* find_operator(const NodeProto& node) {
  const auto found = operators().find(node.op_type);
  return node.domain.empty() && found != operators().end() ? found->second : nullptr;
}

std::string operator_name(const NodeProto& node) {
  return node.domain.empty() ? node.op_type : node.domain + "." + node.op_type;
}

std::string node_name(const NodeProto& node) {
  return node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
}

// Visits the graph and the bodies of its control flow.
template <class Visit>
void for_each_graph(const GraphProto& graph, const Visit& visit) {
  visit(graph);
  for (const NodeProto& node : graph.nodes) {
    for (const AttributeProto& attribute : node.attributes) {
      if (attribute.graph) for_each_graph(*attribute.graph, visit);
    }
  }
}

// The standard asks for sorted nodes, but other runtimes do not, so some files are not.
std::vector<const NodeProto*> dependency_order(const GraphProto& graph) {
  std::map<std::string_view, std::size_t> producers;
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string& output : graph.nodes[i].outputs) {
      if (!output.empty()) producers[output] = i;
    }
  }
  std::vector<const NodeProto*> order;
  std::vector<bool> entered(graph.nodes.size());
  std::vector<std::pair<std::size_t, std::size_t>> stack;  // a node, and how many of its inputs are done
  for (std::size_t root = 0; root < graph.nodes.size(); ++root) {
    const auto enter = [&](std::size_t index) {
      if (!entered[index]) stack.emplace_back(index, 0);
      entered[index] = true;
    };
    for (enter(root); !stack.empty();) {
      const NodeProto& node = graph.nodes[stack.back().first];
      if (stack.back().second == node.inputs.size()) {
        order.push_back(&node);
        stack.pop_back();
      } else if (const auto found = producers.find(node.inputs[stack.back().second++]);
                 found != producers.end()) {
        enter(found->second);
      }
    }
  }
  return order;
}

void check_location(const std::string& file, const std::string& location) {
  std::string path = "/" + location + "/";
  std::ranges::replace(path, '\\', '/');
  if (path.starts_with("//") || path.find("/../") != std::string::npos ||
      path.find_first_of(std::string_view(":\0", 2)) != std::string::npos) {
    invalid("{} wants weights from '{}', which is outside its folder.", file, location);
  }
}

class OnnxFile final : public ModelFile {
 public:
  explicit OnnxFile(SourcePtr source) : source_(std::move(source)), model_(parse_model(*source_)) {
    name = source_->name();
    const GraphProto& graph = model_.graph;
    auto& [function_name, inputs, outputs] = functions.emplace_back("main");
    for (const TensorProto& tensor : graph.initializers) initializers_[tensor.name] = &tensor;
    // Older files list their weights among the inputs.
    for (const ValueProto& value : graph.inputs) {
      if (!initializers_.contains(value.name)) inputs.push_back(declare(value));
    }
    for (const ValueProto& value : graph.outputs) outputs.push_back(declare(value));
    for_each_graph(graph, [&](const GraphProto& body) { survey(body); });
    if (model_.opset != 0 && (model_.opset < kOldestOpset || model_.opset > kNewestOpset)) {
      unsupported(
          "{} uses ONNX opset {}. Weft reads opsets {} to {}: convert it with onnx.version_converter.", name,
          model_.opset, kOldestOpset, kNewestOpset);
    }
    if (outputs.empty()) invalid("{} has no outputs.", name);
    refuse_early();
  }

  Graph import(std::size_t /*function*/, const Facts& facts) const override {
    Import run(*this, refusals_);
    return run.finish(facts);
  }

 private:
  // One pass over the nodes.
  class Import {
   public:
    Import(const OnnxFile& file, Refusals refusals) : file_(file), refusals_(std::move(refusals)) {}

    Graph finish(const Facts& facts) {
      for (int i = 0; i < std::ssize(file_.functions[0].inputs); ++i) {
        const Value x = input(graph_, file_.functions[0].inputs[i].dtype, facts.shapes.at(i));
        const auto pinned = facts.values.find(i);
        values_[file_.functions[0].inputs[i].name] =
            pinned == facts.values.end() ? x : literal(graph_, pinned->second);
      }
      for (const NodeProto* node : dependency_order(file_.model_.graph)) visit(*node);
      refusals_.raise_if_any(file_.name, kPage);
      for (const Declaration& output : file_.functions[0].outputs) {
        graph_.outputs.push_back(lookup(output.name).id);
      }
      return std::move(graph_);
    }

   private:
    Value load_tensor(const TensorProto& tensor) {
      const SourcePtr& source =
          tensor.location.empty() ? file_.source_ : file_.external_files.at(tensor.location);
      ensure(source != nullptr, "the host has opened every external file");
      const std::optional<FileRange> range = locate(tensor, source);
      if (!range || product(tensor.dims) <= kMaxLoadedElements) return literal(graph_, load(tensor, source));
      return weight(graph_, to_dtype(tensor.type), tensor.dims, *range);
    }

    Value lookup(const std::string& value_name) {
      if (const auto found = values_.find(value_name); found != values_.end()) return found->second;
      const auto initializer = file_.initializers_.find(value_name);
      if (initializer == file_.initializers_.end()) {
        invalid("nothing in the graph makes the value '{}'", value_name);
      }
      return values_[value_name] = load_tensor(*initializer->second);
    }

    void visit(const NodeProto& node) {
      const Operator* op = find_operator(node);
      const auto is_lost = [&](const std::string& value_name) { return lost_.contains(value_name); };
      if (op == nullptr || std::ranges::any_of(node.inputs, is_lost)) return lose(node);
      graph_.origin = std::make_shared<const std::string>(str("{} '{}'", node.op_type, node_name(node)));
      std::vector<std::optional<Value>> operands;
      try {
        for (const std::string& operand : node.inputs) {
          operands.push_back(operand.empty() ? std::nullopt : std::optional(lookup(operand)));
        }
        Context context(graph_, node, operands, file_.model_.opset, load_tensor_);
        const Results results = op->import(context);
        context.check_attributes_read();
        for (std::size_t i = 0; i < node.outputs.size(); ++i) {
          if (node.outputs[i].empty()) continue;
          if (i >= results.size()) unsupported("output {} is not supported", i);
          values_[node.outputs[i]] = results[i];
        }
      } catch (const Error& error) {
        if (error.code() != ErrorCode::unsupported) {
          const auto show = [](const std::optional<Value>& x) { return x ? type_text(x->node()) : "none"; };
          fail(error.code(), "{}: {} with inputs ({}): {}.", file_.name, *graph_.origin,
               join(operands, ", ", show), error.what());
        }
        refusals_.add(str("{}: {}", node.op_type, error.what()), node_name(node));
        lose(node);
      } catch (const NeedsFacts&) {
        refusals_.raise_if_any(file_.name, kPage);
        throw;
      }
    }

    // What follows a refused node cannot be imported, but the nodes beside it can still be checked.
    void lose(const NodeProto& node) {
      lost_.insert(node.outputs.begin(), node.outputs.end());
      lost_.erase("");
    }

    const OnnxFile& file_;
    Refusals refusals_;
    Graph graph_;
    std::map<std::string_view, Value> values_;
    std::set<std::string_view> lost_;
    Context::LoadTensor load_tensor_ = [this](const TensorProto& tensor) { return load_tensor(tensor); };
  };

  Declaration declare(const ValueProto& value) {
    Declaration declaration{.name = value.name, .shape = value.shape};
    try {
      if (!value.is_tensor) unsupported("sequences, maps and optionals are not supported");
      if (value.type != 0) declaration.dtype = to_dtype(value.type);
    } catch (const Error& error) {
      refusals_.add(error.what(), value.name);
      signature_known_ = false;
    }
    return declaration;
  }

  // Notes the operators that have no importer, and the files that hold weights.
  void survey(const GraphProto& graph) {
    const auto note_file = [&](const TensorProto& tensor) {
      if (tensor.location.empty()) return;
      check_location(name, tensor.location);
      external_files[tensor.location];
    };
    std::ranges::for_each(graph.initializers, note_file);
    if (graph.has_sparse_initializers) {
      unsupported("{} has sparse initializers, which are not supported.", name);
    }
    for (const NodeProto& node : graph.nodes) {
      if (find_operator(node) == nullptr) {
        refusals_.add("the operator " + operator_name(node), node_name(node));
      }
      for (const AttributeProto& attribute : node.attributes) {
        if (attribute.tensor) note_file(*attribute.tensor);
      }
    }
  }

  // Import adds the unsupported options to the list. Where it has to wait, what is known is told now.
  void refuse_early() const {
    const auto ranked = [](const Declaration& declaration) { return declaration.shape.has_value(); };
    if (!signature_known_ || !external_files.empty() || !std::ranges::all_of(functions[0].inputs, ranked)) {
      refusals_.raise_if_any(name, kPage);
    }
  }

  SourcePtr source_;
  ModelProto model_;
  std::map<std::string_view, const TensorProto*> initializers_;
  Refusals refusals_;
  bool signature_known_ = true;
};

}  // namespace

std::unique_ptr<ModelFile> open(const SourcePtr& source) { return std::make_unique<OnnxFile>(source); }

Tensor read_tensor_file(const SourcePtr& source) {
  WireFile file(*source);
  const TensorProto tensor = parse_tensor(Message(file));
  if (!tensor.location.empty()) unsupported("{} keeps its data in another file", source->name());
  return load(tensor, source);
}

}  // namespace weft::onnx
