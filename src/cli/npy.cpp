#include "cli/npy.h"

#include <zlib.h>

#include <regex>

#include "base/math.h"
#include "graph/graph.h"
#include "reference/evaluate.h"

namespace weft {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

[[noreturn]] void reject(const Source& source, std::string_view what) {
  fail(ErrorCode::invalid_input, "{} {}", source.name(), what);
}

void require(const Source& source, std::int64_t offset, std::int64_t count) {
  if (offset < 0 || count < 0 || offset > source.size() || count > source.size() - offset) {
    reject(source, "is truncated");
  }
}

std::int64_t little_endian(const Source& source, std::int64_t offset, int width) {
  require(source, offset, width);
  std::int64_t value = 0;
  source.read(offset, std::as_writable_bytes(std::span(&value, 1)).first(width));
  return value;
}

struct Header {
  TensorType type;
  bool big_endian;
  bool column_major;
};

Header parse_header(const Source& source, const std::string& text) {
  const auto field = [&](const char* pattern) {
    std::smatch match;
    if (!std::regex_search(text, match, std::regex(pattern))) {
      reject(source, "has a header that is not a plain array's");
    }
    return match.str(1);
  };
  const std::string code = field(R"('descr': *'([<>|=][A-Za-z]\d{0,2})[^']*')");
  const int bits = code.size() > 2 ? 8 * std::stoi(code.substr(2)) : 0;
  const std::optional<DType> dtype = dtype_named(code[1] == 'b' ? "bool" : str("{}{}", code[1], bits));
  if (!dtype) reject(source, str("holds NumPy's type '{}', which is not one of Weft's", code));
  Header header{{*dtype, {}}, code[0] == '>', field(R"('fortran_order': *(True|False))") == "True"};
  const std::string sizes = field(R"('shape': *\(((?:\d{1,18}L?(?:, *|(?=\)))){0,64})\))");
  const std::regex number(R"(\d+)");
  for (std::sregex_iterator it(sizes.begin(), sizes.end(), number); it != std::sregex_iterator(); ++it) {
    header.type.shape.push_back(std::stoll(it->str()));
  }
  return header;
}

Tensor read_array(const Source& source, std::int64_t& offset) {
  if (source.text(offset, kMagic.size()) != kMagic) reject(source, "is not a .npy file");
  const int length_width = little_endian(source, offset + 6, 1) == 1 ? 2 : 4;
  const std::int64_t length = little_endian(source, offset + 8, length_width);
  offset += 8 + length_width;
  require(source, offset, length);
  constexpr std::int64_t kLongestHeader = 2048;  // the rest is padding
  const Header header = parse_header(source, source.text(offset, std::min(length, kLongestHeader)));
  offset += length;
  const auto& [dtype, shape] = header.type;
  const int width = byte_width(dtype);
  require(source, offset, checked_mul(product(shape), width));
  Tensor tensor(dtype, header.column_major ? Ints(shape.rbegin(), shape.rend()) : shape);
  source.read(offset, tensor.bytes());
  offset += std::ssize(tensor.bytes());
  for (std::size_t i = 0; header.big_endian && i < tensor.size(); ++i) {
    std::ranges::reverse(tensor.bytes().subspan(i * width, width));
  }
  if (!header.column_major) return tensor;
  const Ints axes = range(0, std::ssize(shape));
  return evaluate_node(
      {.op = Op::transpose, .dtype = dtype, .shape = to_shape(shape), .axes = {axes.rbegin(), axes.rend()}},
      {&tensor, 1});
}

std::string inflated(const Source& source, std::string packed, std::int64_t size) {
  // Deflate cannot shrink anything more than this.
  constexpr std::int64_t kBestRatio = 1032;
  if (size < 0 || size > std::ssize(packed) * kBestRatio) reject(source, "is damaged");
  std::string out(size, '\0');
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(packed.data()),
                  .avail_in = static_cast<uInt>(packed.size()),
                  .next_out = reinterpret_cast<Bytef*>(out.data()),
                  .avail_out = static_cast<uInt>(out.size())};
  const bool whole = inflateInit2(&stream, -MAX_WBITS) == Z_OK && inflate(&stream, Z_FINISH) == Z_STREAM_END;
  inflateEnd(&stream);
  if (!whole) reject(source, "is damaged");
  return out;
}

}  // namespace

std::vector<Tensor> read_npy(const Source& source) {
  std::vector<Tensor> arrays;
  for (std::int64_t offset = 0; arrays.empty() || offset < source.size();) {
    arrays.push_back(read_array(source, offset));
  }
  return arrays;
}

// Walks the zip archive's central directory. The numbers are offsets within its records.
std::map<std::string, Tensor> read_npz(const Source& source) {
  const std::int64_t tail = std::max<std::int64_t>(source.size() - (1 << 16) - 22, 0);
  const std::size_t found = source.text(tail, source.size()).rfind("PK\5\6");
  if (found == std::string::npos) reject(source, "is truncated, or is not a .npz file");
  const std::int64_t end = tail + static_cast<std::int64_t>(found);
  std::map<std::string, Tensor> arrays;
  std::int64_t entry = little_endian(source, end + 16, 4);
  for (std::int64_t remaining = little_endian(source, end + 10, 2); remaining > 0; --remaining) {
    const auto field = [&](int offset, int width) { return little_endian(source, entry + offset, width); };
    if (field(0, 4) != 0x02014b50) reject(source, "is damaged");
    if (field(20, 4) == 0xffffffff || field(24, 4) == 0xffffffff) {
      reject(source, "holds an array of over 2 GB");
    }
    require(source, entry + 46, field(28, 2));
    std::string name = source.text(entry + 46, field(28, 2));
    const std::int64_t local = field(42, 4);
    const std::int64_t start =
        local + 30 + little_endian(source, local + 26, 2) + little_endian(source, local + 28, 2);
    require(source, start, field(20, 4));
    std::string bytes = source.text(start, field(20, 4));
    if (field(10, 2) != 0) bytes = inflated(source, std::move(bytes), field(24, 4));
    if (std::cmp_not_equal(crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()),
                           field(16, 4))) {
      reject(source, "is damaged");
    }
    const MemorySource member(str("{} in {}", name, source.name()), std::as_bytes(std::span(bytes)));
    if (name.ends_with(".npy")) name.resize(name.size() - 4);
    arrays[name] = read_npy(member)[0];
    entry += 46 + field(28, 2) + field(30, 2) + field(32, 2);
  }
  return arrays;
}

std::string npy_bytes(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::bf16) {
    fail(ErrorCode::invalid_input, "a .npy file cannot hold bf16. Write raw bytes, with another extension");
  }
  const std::string sizes = join(tensor.shape(), ", ") + (tensor.shape().size() == 1 ? "," : "");
  std::string header = str("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({}), }}",
                           to_string(dtype)[0], byte_width(dtype), sizes);
  constexpr int kPrefix = 10;
  header.resize(round_up(std::ssize(header) + kPrefix + 1, 64) - kPrefix - 1, ' ');
  header += '\n';
  std::string bytes = std::string(kMagic) + '\1' + '\0' + static_cast<char>(header.size() & 0xff) +
                      static_cast<char>(header.size() >> 8);
  return bytes.append(header).append(reinterpret_cast<const char*>(tensor.bytes().data()),
                                     tensor.bytes().size());
}

}  // namespace weft
