// The parts of ONNX's messages that Weft reads. Tensor data stays in the file.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "import/onnx/wire.h"
#include "program/model_file.h"

namespace weft::onnx {

struct TensorProto {
  std::string name;
  std::int64_t type = 0;
  Ints dims;
  std::vector<ByteRange> chunks;  // little-endian elements
  Ints integers;                  // or one varint an element
  std::string location;           // or a range of another file
  std::int64_t offset = 0;
};

struct GraphProto;

struct AttributeProto {
  std::string name;
  Ints ints;
  std::vector<float> floats;
  std::string text;
  std::vector<std::string> texts;
  std::optional<TensorProto> tensor;
  std::shared_ptr<GraphProto> graph;
};

struct NodeProto {
  std::string name;
  std::string op_type;
  std::string domain;  // empty for the default one
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<AttributeProto> attributes;
};

struct ValueProto {
  std::string name;
  bool is_tensor = true;
  std::int64_t type = 0;
  std::optional<std::vector<DeclaredDim>> shape;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueProto> inputs;
  std::vector<ValueProto> outputs;
  bool has_sparse_initializers = false;
};

struct ModelProto {
  GraphProto graph;
  std::int64_t opset = 0;  // of the default domain
};

ModelProto parse_model(const Source& source);
TensorProto parse_tensor(Message message);

// Throws for a type that Weft lacks.
DType to_dtype(std::int64_t type);

// Where the elements lie in one piece, if they do. `source` is the file that holds them.
std::optional<FileRange> locate(const TensorProto& tensor, const SourcePtr& source);
Tensor load(const TensorProto& tensor, const SourcePtr& source);

}  // namespace weft::onnx
