// What an importer gives the rest of Weft: its functions, and a graph of each for any facts about the inputs.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/ops.h"
#include "weft/declaration.h"

namespace weft {

// What an import may rely on.
struct Facts {
  std::vector<Shape> shapes;     // one for each input; open dims are symbols
  std::map<int, Tensor> values;  // by input position
};

struct Function {
  std::string name;
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
};

class ModelFile {
 public:
  ModelFile() = default;
  ModelFile(const ModelFile&) = delete;
  ModelFile& operator=(const ModelFile&) = delete;
  virtual ~ModelFile() = default;

  // May throw NeedsFacts.
  virtual Graph import(std::size_t function, const Facts& facts) const = 0;
  // Checks the file's first bytes, as they come, and once it has all come, throws if any was wrong.
  virtual void check_bytes(std::int64_t /*arrived*/) {}

  std::string name;
  std::vector<Function> functions;
  // Other files that hold weights, by path from the model's folder. The host fills these in before import.
  std::map<std::string, SourcePtr> external_files;
};

}  // namespace weft
