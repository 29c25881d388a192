// What an importer gives the rest of Weft: a signature, and a graph for any facts about the inputs.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "weft/declaration.h"

namespace weft {

// What an import may rely on.
struct Facts {
  std::vector<Shape> shapes;     // one for each input; open dims are symbols
  std::map<int, Tensor> values;  // by input position
};

// Thrown by an import that cannot go on without knowing more: the sizes, and the values of these inputs.
struct NeedsFacts {
  std::vector<int> values;
};

class ModelFile {
 public:
  ModelFile() = default;
  ModelFile(const ModelFile&) = delete;
  ModelFile& operator=(const ModelFile&) = delete;
  virtual ~ModelFile() = default;

  virtual Graph import(const Facts& facts) const = 0;

  std::string name;
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  // Other files that hold weights, by path from the model's folder. The host fills these in before import.
  std::map<std::string, SourcePtr> external_files;
};

// Tells the format by content, and reads all but the weights.
std::unique_ptr<ModelFile> open_model(const SourcePtr& source);

}  // namespace weft
