#include "hosts/native/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "formats/language/f16_caches.h"
#include "formats/open_model.h"

namespace weft {
namespace {

// Weights may start with any bytes, so only this long a match tells that they are missing.
constexpr std::string_view kLfsPointer = "version https://git-lfs";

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
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) cannot_read(name(), errno);
      if (count == 0) fail(ErrorCode::io, "{} became shorter while it was open.", name());
      out = out.subspan(count);
      offset += count;
    }
  }

  std::unique_ptr<Descriptor> file_;
};

// A pipe can be read only once.
SourcePtr read_stream(const std::string& name, int descriptor) {
  std::vector<std::byte> bytes;
  std::array<std::byte, 1 << 16> block{};
  while (const ssize_t count = ::read(descriptor, block.data(), block.size())) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) cannot_read(name, errno);
    bytes.insert(bytes.end(), block.begin(), block.begin() + count);
  }
  return std::make_shared<MemorySource>(name, bytes);
}

// Where the files of a model may really lie, once links are followed.
std::vector<std::filesystem::path> folders_of(const std::filesystem::path& model) {
  std::error_code ignored;
  const std::filesystem::path beside = canonical(absolute(model, ignored).parent_path(), ignored);
  std::vector folders{beside, canonical(model, ignored).parent_path()};
  // In Hugging Face's cache, each file of CACHE/models--NAME/snapshots/REVISION is a link to a blob of that
  // repository, which may be a link to a blob that all of them share.
  for (std::filesystem::path above = beside; above.has_relative_path(); above = above.parent_path()) {
    const std::filesystem::path repository = above.parent_path();
    if (above.filename() != "snapshots" || repository.filename().native().find("--") == std::string::npos) {
      continue;
    }
    folders.push_back(repository / "blobs");
    folders.push_back(repository.parent_path() / "blobs");
  }
  return folders;
}

// The importer has refused a location that leaves the folder by its text alone.
SourcePtr open_external(const std::filesystem::path& model, const std::string& location) {
  const std::filesystem::path path = model.parent_path() / location;
  std::error_code error;
  const std::filesystem::path real = canonical(path, error);
  if (error) cannot_read(path, error.value());
  const auto holds = [&](const std::filesystem::path& folder) {
    return !folder.empty() &&
           std::mismatch(folder.begin(), folder.end(), real.begin(), real.end()).first == folder.end();
  };
  if (std::ranges::none_of(folders_of(model), holds)) {
    invalid("will not follow the link {} to {}, which is outside the model's folder. Copy the file there.",
            path.string(), real.string());
  }
  if (!is_regular_file(real, error)) invalid("cannot read {}: it is not a regular file.", path.string());
  SourcePtr source = open_file(path);
  if (source->text(0, kLfsPointer.size()) == kLfsPointer) {
    invalid("finds a Git LFS pointer in {}. Run `git lfs pull`.", path.string());
  }
  return source;
}

}  // namespace

SourcePtr open_file(const std::filesystem::path& path) {
  // A socket cannot be opened again by its name.
  if (path == kStandardInput) return read_stream(path, STDIN_FILENO);
  auto file = std::make_unique<Descriptor>(path);
  struct stat status{};
  if (::fstat(file->number, &status) != 0) cannot_read(path, errno);
  if (!S_ISREG(status.st_mode)) return read_stream(path, file->number);
  return std::make_shared<FileSource>(path, status.st_size, std::move(file));
}

Module open_module(const std::filesystem::path& given, const std::map<std::string, std::int64_t>& dims,
                   Precision precision) {
  std::error_code ignored;
  const bool is_folder = is_directory(given, ignored);
  const std::filesystem::path path = is_folder ? given / "config.json" : given;
  if (is_folder && !exists(path, ignored)) {
    fail(ErrorCode::io, "{} is a directory with no config.json. Name the model's file.", given.string());
  }
  const SourcePtr bytes = open_file(path);
  std::unique_ptr<ModelFile> file = open_model(bytes, [path = path](const std::string& name) -> SourcePtr {
    std::error_code unknown;
    if (!exists(symlink_status(path.parent_path() / name, unknown))) return nullptr;
    try {
      return open_external(path, name);
    } catch (const Error& error) {
      fail(error.code(), "Weft {}", error.what());
    }
  });
  file->bytes += bytes->size();
  file->check_bytes(bytes->size());
  for (auto& [location, source] : file->external_files) {
    try {
      source = open_external(path, location);
    } catch (const Error& error) {
      fail(error.code(), "{} keeps its weights in another file, but Weft {}", file->name, error.what());
    }
  }
  if (precision == Precision::f16 && language::is_language_model(*file)) language::store_caches_as_f16(file);
  return {std::move(file), dims};
}

}  // namespace weft
