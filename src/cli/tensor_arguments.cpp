#include "cli/tensor_arguments.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "api/files.h"
#include "base/math.h"
#include "cli/npy.h"
#include "import/onnx/onnx.h"
#include "text/tensor_text.h"

namespace weft {
namespace {

class Reader {
 public:
  explicit Reader(const std::vector<Declaration>& declarations) : declarations_(declarations) {}

  void read(std::string_view argument) {
    if (argument == "(ignored)") {
      tensors.emplace_back();
    } else if (argument.starts_with('@') || argument.starts_with('+') || argument.starts_with('*')) {
      read_file(argument[0], std::string(argument.substr(1)));
    } else if (const std::size_t raw = argument.find("=@"); raw != std::string_view::npos) {
      const TensorType type = parse_tensor_type(argument.substr(0, raw));
      const SourcePtr file = open_file(argument.substr(raw + 2));
      const std::string bytes = file->text(0, file->size());
      tensors.emplace_back(Tensor(type.dtype, type.shape, std::as_bytes(std::span(bytes))));
    } else {
      tensors.emplace_back(parse_tensor(argument));
    }
  }

  std::vector<std::optional<Tensor>> tensors;

 private:
  struct Arrays {
    std::vector<Tensor> all;
    std::size_t next = 0;
  };

  void read_file(char mode, const std::string& path) {
    if (!npy_files_.contains(path)) {
      const SourcePtr file = open_file(path);
      if (file->text(0, 2) == "PK") return read_named(*file);
      if (path.ends_with(".pb")) return tensors.push_back(onnx::read_tensor_file(file));
      npy_files_[path].all = read_npy(*file);
    }
    Arrays& arrays = npy_files_[path];
    if (mode == '@') arrays.next = 0;
    if (mode == '+' && arrays.next == arrays.all.size()) {
      fail(ErrorCode::invalid_input, "{} has no more arrays", path);
    }
    const std::size_t end = mode == '*' ? arrays.all.size() : arrays.next + 1;
    while (arrays.next < end) tensors.emplace_back(arrays.all[arrays.next++]);
  }

  // Takes the tensors that are still to come.
  void read_named(const Source& file) {
    const std::map<std::string, Tensor> arrays = read_npz(file);
    const std::size_t before = tensors.size();
    while (tensors.size() < declarations_.size() && arrays.contains(declarations_[tensors.size()].name)) {
      tensors.emplace_back(arrays.at(declarations_[tensors.size()].name));
    }
    if (tensors.size() > before &&
        (tensors.size() == declarations_.size() || tensors.size() - before == arrays.size())) {
      return;
    }
    const std::string names = join(arrays, ", ", [](const auto& entry) { return "'" + entry.first + "'"; });
    if (tensors.size() >= declarations_.size()) {
      fail(ErrorCode::invalid_input, "the model has no place left for {}", names);
    }
    fail(ErrorCode::invalid_input, "it has no array named '{}', only {}", declarations_[tensors.size()].name,
         names);
  }

  const std::vector<Declaration>& declarations_;
  std::map<std::string, Arrays> npy_files_;
};

void write_bytes(const std::filesystem::path& path, const char* mode, std::string_view bytes,
                 const std::string& name) {
  std::FILE* file = std::fopen(path.c_str(), mode);
  const bool written = file != nullptr && std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size();
  if (file == nullptr || std::fclose(file) != 0 || !written) {
    fail(ErrorCode::io, "cannot write {}: {}.", name, std::generic_category().message(errno));
  }
}

void write_file(const std::string& name, bool append, std::string bytes) {
  namespace fs = std::filesystem;
  std::error_code error;
  const bool exists = fs::exists(name, error);
  if (exists && !fs::is_regular_file(name, error)) return write_bytes(name, "ab", bytes, name);
  if (exists && append) {
    const SourcePtr old = open_file(name);
    bytes.insert(0, old->text(0, old->size()));
  }
  const fs::path target = exists ? fs::canonical(name) : fs::path(name);
  const fs::path draft = str("{}.{}.part", target.string(), ::getpid());
  try {
    write_bytes(draft, "wb", bytes, name);
    fs::rename(draft, target);
  } catch (...) {
    fs::remove(draft, error);
    throw;
  }
}

}  // namespace

std::vector<std::optional<Tensor>> read_tensors(std::string_view flag,
                                                const std::vector<std::string>& arguments,
                                                const std::vector<Declaration>& declarations) {
  Reader reader(declarations);
  for (const std::string& argument : arguments) {
    try {
      reader.read(trimmed(argument));
    } catch (const Error& error) {
      constexpr std::size_t kShown = 60;
      fail(ErrorCode::invalid_input, "{}={}{}: {}", flag, trimmed(argument).substr(0, kShown),
           argument.size() > kShown ? "..." : "", error.what());
    }
  }
  return std::move(reader.tensors);
}

void write_tensor(const std::string& argument, const Tensor& tensor, std::size_t max_elements) {
  if (argument.empty()) return;
  if (argument == "-") return fmt::println("{}", tensor_text(tensor, max_elements));
  const std::string raw(reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size());
  write_file(argument.substr(1), argument[0] == '+', argument.ends_with(".npy") ? npy_bytes(tensor) : raw);
}

}  // namespace weft
