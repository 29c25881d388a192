#include "api/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "import/open_model.h"

namespace weft {
namespace {

[[noreturn]] void cannot_read(const std::string& name, int code) {
  fail(ErrorCode::io, "cannot read {}: {}.", name, std::generic_category().message(code));
}

class Descriptor {
 public:
  explicit Descriptor(const std::string& path) : number(::open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (number < 0) cannot_read(path, errno);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { ::close(number); }

  const int number;
};

class FileSource final : public Source {
 public:
  FileSource(std::string name, std::int64_t size, std::unique_ptr<Descriptor> file)
      : Source(std::move(name), size), file_(std::move(file)) {}

 private:
  void read_checked(std::int64_t offset, std::span<std::byte> out) const override {
    while (!out.empty()) {
      const ssize_t count = ::pread(file_->number, out.data(), out.size(), offset);
      if (count < 0) cannot_read(name(), errno);
      if (count == 0) fail(ErrorCode::io, "{} became shorter while it was open.", name());
      out = out.subspan(count);
      offset += count;
    }
  }

  std::unique_ptr<Descriptor> file_;
};

// A pipe can be read only once.
SourcePtr read_stream(const std::string& name, const Descriptor& file) {
  std::vector<std::byte> bytes;
  std::array<std::byte, 1 << 16> block{};
  while (const ssize_t count = ::read(file.number, block.data(), block.size())) {
    if (count < 0) cannot_read(name, errno);
    bytes.insert(bytes.end(), block.begin(), block.begin() + count);
  }
  return std::make_shared<MemorySource>(name, bytes);
}

}  // namespace

SourcePtr open_file(const std::filesystem::path& path) {
  auto file = std::make_unique<Descriptor>(path);
  struct stat status{};
  if (::fstat(file->number, &status) != 0) cannot_read(path, errno);
  if (!S_ISREG(status.st_mode)) return read_stream(path, *file);
  return std::make_shared<FileSource>(path, status.st_size, std::move(file));
}

Module open_module(const std::filesystem::path& path, const std::map<std::string, std::int64_t>& dims) {
  const SourcePtr bytes = open_file(path);
  std::unique_ptr<ModelFile> file = open_model(bytes);
  file->bytes = bytes->size();
  file->check_bytes(file->bytes);
  for (auto& [location, source] : file->external_files) {
    try {
      source = open_file(path.parent_path() / location);
    } catch (const Error& error) {
      fail(error.code(), "{} keeps its weights in another file, but Weft {}", file->name, error.what());
    }
  }
  return {std::move(file), dims};
}

void replace_file(const std::filesystem::path& path, const std::function<void(const ByteSink&)>& write) {
  const auto require = [&](bool succeeded) {
    if (!succeeded) {
      fail(ErrorCode::io, "cannot write {}: {}.", path.string(), std::generic_category().message(errno));
    }
  };
  // A device or a pipe is written as it is, and a link is followed.
  std::error_code ignored;
  const bool is_special = exists(path, ignored) && !is_regular_file(path, ignored);
  const std::filesystem::path target = is_special || !exists(path, ignored) ? path : canonical(path);
  const std::string written = is_special ? path.string() : str("{}.{}.part", target.string(), ::getpid());
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(written.c_str(), "wb"), std::fclose);
  require(file != nullptr);
  try {
    write([&](std::span<const std::byte> bytes) {
      require(bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, file.get()) == 1);
    });
    require(std::fflush(file.get()) == 0);
    if (!is_special) {
      require(::fsync(::fileno(file.get())) == 0 && std::rename(written.c_str(), target.c_str()) == 0);
    }
  } catch (...) {
    if (!is_special) std::remove(written.c_str());
    throw;
  }
}

}  // namespace weft
