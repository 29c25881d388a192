#include "runtime/program.h"

#include <algorithm>

#include "base/math.h"
#include "passes/passes.h"

namespace weft {
namespace {

std::string dim_text(const DeclaredDim& dim) {
  if (dim.size >= 0) return str("{}", dim.size);
  return dim.name.empty() ? "?" : dim.name;
}

bool fits(const Declaration& declared, const Argument& given) {
  const auto agree = [](const DeclaredDim& dim, std::int64_t size) {
    return dim.size < 0 || dim.size == size;
  };
  return declared.dtype == given.dtype &&
         (!declared.shape || std::ranges::equal(*declared.shape, given.shape, agree));
}

bool same_facts(const Facts& a, const Facts& b) {
  return a.shapes == b.shapes && std::ranges::equal(a.values, b.values, [](const auto& x, const auto& y) {
           return x.first == y.first && identical(x.second, y.second);
         });
}

// What import found out about an output is surer than what the file declares, but its names are kept.
void refine(Declaration& output, const Node& node) {
  std::vector<DeclaredDim> dims;
  for (int d = 0; d < node.rank(); ++d) {
    const bool named =
        output.shape && std::ssize(*output.shape) == node.rank() && !(*output.shape)[d].name.empty();
    const Dim& dim = node.shape[d];
    dims.push_back(dim.is_constant() ? DeclaredDim{dim.constant(), ""}
                                     : DeclaredDim{-1, named ? (*output.shape)[d].name : to_string(dim)});
  }
  output.dtype = node.dtype;
  output.shape = std::move(dims);
}

}  // namespace

std::vector<TensorType> Instance::output_types() const {
  std::vector<TensorType> types;
  for (const NodeId id : graph->outputs) {
    types.push_back({(*graph)[id].dtype, sizes_of((*graph)[id].shape, symbols)});
  }
  return types;
}

Program::Program(std::shared_ptr<const ModelFile> file, std::size_t function)
    : file_(std::move(file)), function_(function), signature_(file_->functions.at(function)) {
  import_general();
}

void Program::import_general() {
  Facts& facts = general_facts_;
  for (const Declaration& input : inputs()) {
    if (!input.shape) return;
    Shape& shape = facts.shapes.emplace_back();
    Ints& ids = symbol_ids_.emplace_back();
    for (const DeclaredDim& dim : *input.shape) {
      if (dim.size >= 0) {
        shape.emplace_back(dim.size);
        ids.push_back(-1);
        continue;
      }
      const std::string symbol = dim.name.empty() ? str("{}_{}", input.name, shape.size()) : dim.name;
      if (!contains(symbol_names_, symbol)) symbol_names_.push_back(symbol);
      ids.push_back(std::ranges::find(symbol_names_, symbol) - symbol_names_.begin());
      shape.push_back(Expr::symbol(static_cast<int>(ids.back()), symbol));
    }
  }
  try {
    general_ = std::make_shared<const Graph>(optimise(file_->import(function_, facts)));
  } catch (const NeedsFacts& needs) {
    pinned_ = needs.values;
    return;
  }
  for (std::size_t i = 0; i < outputs().size(); ++i) {
    refine(signature_.outputs[i], (*general_)[general_->outputs[i]]);
  }
}

void Program::check(std::span<const Argument> arguments) const {
  if (arguments.size() != inputs().size()) {
    const auto show = [](const Declaration& input) { return str("'{}' {}", input.name, type_text(input)); };
    fail(ErrorCode::invalid_input, "{} takes {} input{} ({}), but got {}.", name(), inputs().size(),
         inputs().size() == 1 ? "" : "s", join(inputs(), ", ", show), arguments.size());
  }
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (fits(inputs()[i], arguments[i])) continue;
    fail(ErrorCode::invalid_input, "{}: input '{}' must be {}, but got {}{}.", name(), inputs()[i].name,
         type_text(inputs()[i]), arguments[i].dtype, arguments[i].shape);
  }
}

// Returns what is wrong, if one name is given two sizes.
std::string Program::bind_symbols(std::span<const Argument> arguments, Ints& symbols) const {
  symbols.assign(symbol_names_.size(), -1);
  for (std::size_t i = 0; i < symbol_ids_.size(); ++i) {
    for (std::size_t d = 0; d < symbol_ids_[i].size(); ++d) {
      const std::int64_t id = symbol_ids_[i][d];
      if (id < 0) continue;
      if (symbols[id] < 0) symbols[id] = arguments[i].shape[d];
      if (symbols[id] == arguments[i].shape[d]) continue;
      return str("{}: input '{}' must be {} with {} = {}, but got {}{}.", name(), inputs()[i].name,
                 type_text(inputs()[i]), symbol_names_[id], symbols[id], arguments[i].dtype,
                 arguments[i].shape);
    }
  }
  return {};
}

std::shared_ptr<const Graph> Program::specialise(std::span<const Argument> arguments) {
  while (true) {
    Facts facts;
    for (const Argument& argument : arguments) facts.shapes.push_back(to_shape(argument.shape));
    for (const int position : pinned_) {
      const std::optional<Tensor>& value = arguments[position].value;
      if (!value) return nullptr;
      facts.values[position] = *value;
    }
    if (const auto* known =
            specialised_.find([&](const Specialised& s) { return same_facts(s.facts, facts); })) {
      return known->graph;
    }
    try {
      auto graph = std::make_shared<const Graph>(optimise(file_->import(function_, facts)));
      ensure(all_hold(graph->assumptions, {}), "import at fixed sizes assumes nothing false");
      return specialised_.add({std::move(facts), std::move(graph)}).graph;
    } catch (const NeedsFacts& needs) {
      ensure(!needs.values.empty(), "import does not ask for sizes that it has");
      pinned_.insert(pinned_.end(), needs.values.begin(), needs.values.end());
    }
  }
}

std::optional<Instance> Program::resolve(std::span<const Argument> arguments) {
  check(arguments);
  Ints symbols;
  const std::string conflict = bind_symbols(arguments, symbols);
  if (general_ && conflict.empty() && all_hold(general_->assumptions, symbols)) {
    return Instance{general_, symbols};
  }
  // Exporters reuse names loosely, and assumptions are guesses. Only an import at these sizes can refuse
  // them.
  try {
    const std::shared_ptr<const Graph> graph = specialise(arguments);
    return graph ? std::optional(Instance{graph, {}}) : std::nullopt;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_model) throw;
    if (!conflict.empty()) raise_error(ErrorCode::invalid_input, conflict);
    const auto show = [&](std::int64_t i) {
      return str("'{}' {}{}", inputs()[i].name, arguments[i].dtype, arguments[i].shape);
    };
    fail(ErrorCode::invalid_input, "{}\nThe inputs that led to this: {}.", error.what(),
         join(range(0, std::ssize(arguments)), ", ", show));
  }
}

Instance Program::resolve(std::span<const Tensor> inputs) {
  std::vector<Argument> arguments;
  for (const Tensor& input : inputs) arguments.push_back({input.dtype(), input.shape(), input});
  const std::optional<Instance> instance = resolve(arguments);
  if (!instance) fail(ErrorCode::internal, "internal error: an input came without its value");
  return *instance;
}

StoredFunction Program::to_store(const std::optional<std::vector<Tensor>>& inputs) {
  const auto graph = inputs ? resolve(*inputs).graph : general_;
  if (!graph) {
    fail(ErrorCode::invalid_input,
         "{}: the graph of '{}' depends on its inputs' {}. Give the inputs of one call with --input.", name(),
         signature_.name, pinned_.empty() ? "sizes" : "values");
  }
  if (graph == general_ || !inputs) return {signature_, file_->import(function_, general_facts_), {}};
  StoredFunction stored{signature_};
  Facts facts;
  for (std::size_t i = 0; i < inputs->size(); ++i) {
    facts.shapes.push_back(to_shape((*inputs)[i].shape()));
    refine(stored.signature.inputs[i], (*graph)[graph->inputs[i]]);
  }
  for (const int position : pinned_) facts.values[position] = stored.pins[position] = (*inputs)[position];
  for (std::size_t i = 0; i < outputs().size(); ++i) {
    refine(stored.signature.outputs[i], (*graph)[graph->outputs[i]]);
  }
  stored.graph = file_->import(function_, facts);
  return stored;
}

std::string type_text(const Declaration& declaration) {
  return str("{}[{}]", declaration.dtype,
             declaration.shape ? join(*declaration.shape, ", ", dim_text) : "...");
}

}  // namespace weft
