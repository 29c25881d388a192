// Tells what a file is, so that the wrong one gets a message in plain words.
#include "import/open_model.h"

#include <algorithm>
#include <cctype>

#include "import/mlir/mlir.h"
#include "import/onnx/onnx.h"
#include "import/tflite/tflite.h"
#include "program/file/weft_file.h"

namespace weft {
namespace {

using namespace std::string_view_literals;

// What the file is, where it plainly is no model.
std::string_view mistaken_kind(std::string_view head) {
  if (head.empty()) return "is empty";
  if (head.starts_with("\x1f\x8b")) return "is compressed with gzip. Unpack it first";
  if (head.starts_with("PK\3\4")) {
    return "is a zip archive, such as a PyTorch checkpoint. Export the model to ONNX";
  }
  if (head.starts_with("\x89HDF")) return "is an HDF5 file, such as a Keras model. Export the model to ONNX";
  if (head.starts_with("\x93NUMPY")) return "is a NumPy array, not a model";
  if (head.starts_with("\x89PNG") || head.starts_with("\xff\xd8\xff")) return "is an image, not a model";
  if (head.starts_with("\xef\xbb\xbf")) head.remove_prefix(3);
  head.remove_prefix(std::min(head.find_first_not_of(" \t\r\n"), head.size()));
  if (head.starts_with("version https://git-lfs")) {
    return "is a Git LFS pointer, not the model. Run `git lfs pull`";
  }
  std::string lower(head);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (lower.starts_with('<')) {
    const auto has = [&](std::string_view tag) { return lower.find(tag) != std::string::npos; };
    return std::ranges::any_of(
               std::array{"<!doctype html"sv, "<html"sv, "<head"sv, "<body"sv, "<title"sv, "<h1"sv}, has)
               ? "is an HTML page, not a model. A server probably sent it in place of the file: check the "
                 "address"
               : "is XML or HTML, not a model. A server probably sent it in place of the file: check the "
                 "address";
  }
  if (lower.starts_with('{')) return "is JSON, not a model";
  return {};
}

}  // namespace

std::unique_ptr<ModelFile> open_model(const SourcePtr& source) {
  const std::string head = source->text(0, 1024);
  if (is_weft(head)) return open_weft(source);

  if (mlir::is_text(source)) return mlir::open(source);
  mlir::refuse_binary_forms(*source);

  if (const std::string_view kind = mistaken_kind(head); !kind.empty()) {
    invalid("{} {}.", source->name(), kind);
  }

  if (head.size() >= 8 && head.substr(4, 4) == "TFL3") return tflite::open(source);
  // An ONNX file is a protocol buffer, which has no magic number, but its writers put the version first.
  if (head[0] != '\x08') invalid("{} is not an ONNX model.", source->name());
  return onnx::open(source);
}

}  // namespace weft
