// What the CPU's kernels run: a list of steps in one block of plain data, which may lie anywhere. It names
// tensors by their positions in a table of addresses.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <limits>
#include <span>

#include "graph/composites/plain_cell.h"
#include "graph/scalar.h"

namespace weft::simd {

using Size = std::ptrdiff_t;

inline Size parts_of(Size whole, Size part) { return (whole + part - 1) / part; }

// What an instruction takes beside signed bytes, to add four products to each sum without saturating.
enum class ByteDot : std::uint8_t { none, of_unsigned, of_signed };

// The sums that a product keeps in registers, on one instruction set.
struct Shape {
  int lanes = 0;  // the floats in a vector
  int rows = 0;
  int vectors = 0;
  ByteDot byte_dot = ByteDot::none;

  constexpr int panel() const { return vectors * lanes; }
};

template <class T>
struct List {
  Size start = 0;  // in bytes, from the start of the program
  Size count = 0;
};

struct Place {
  Size tensor = -1;
  Size offset = 0;  // in elements
};

// A map works on blocks of this many elements, and holds each value in a register of that length.
inline constexpr Size kBlock = 1024;
inline constexpr int kRegisters = 64;
// The odd lines keep the registers from falling in the same sets of the cache.
inline constexpr Size kRegisterBytes = 8 * kBlock + 320;
// What each thread needs for itself.
inline constexpr Size kScratchBytes = kRegisters * kRegisterBytes;
inline constexpr Size kAlignment = 64;

// The type that a register holds such elements in.
inline DType register_type(DType dtype) {
  if (is_float(dtype)) return DType::f32;
  if (dtype == DType::u64) return dtype;
  return dtype == DType::i64 || dtype == DType::u32 ? DType::i64 : DType::i32;
}

enum class Code : std::uint8_t {
  // These walk: an element's place is `place` and the sum of its coordinates times `strides`.
  load,
  locate,    // the i64 offsets of a gather, which stay in memory
  gather,    // a load that is moved by those offsets
  position,  // the place itself, as an i64
  store,

  constant,
  apply,  // `fn`. With `has_constant`, the second operand is `bits`.
  cast,   // to `dtype`, rounded or wrapped as an element of that type is
  bitcast,
  select,
};

inline bool walks(Code code) { return code <= Code::store; }

struct Instruction {
  std::uint64_t bits = 0;  // a value of the register's type, in the low bytes
  Place place;
  List<Size> strides;
  Code code = Code::constant;
  Fn fn = Fn::add;
  DType dtype = DType::f32;
  DType from = DType::f32;  // the type of the first operand
  bool has_constant = false;
  std::uint8_t result = 0;
  std::array<std::uint8_t, 3> operands{};
};

// Elementwise code, of which the last instruction is the store. Its axes are seen as a matrix.
struct Map {
  List<Instruction> code;
  List<Size> sizes;
  Size row_axes = 1;  // at least one, and not all
  Size block_columns = kBlock;
};

// One task's part of a step's result.
struct Tile {
  Size batch, row, rows, column, columns;
  // Where it starts in the result, which is one matrix.
  Size result_row, result_column;
};

// A batch's matrices lie below one another in the result. A convolution's groups lie side by side.
struct Grid {
  Size batches = 1;
  Size rows = 1;
  Size columns = 1;
  Size task_rows = 1;
  Size task_columns = 1;
  bool has_groups = false;

  Size result_columns() const { return has_groups ? batches * columns : columns; }
  Size tasks() const { return batches * parts_of(rows, task_rows) * parts_of(columns, task_columns); }

  // Neighbouring tasks have the same columns, and so the same weights.
  Tile tile(Size task) const {
    const Size down = parts_of(rows, task_rows);
    const Size across = parts_of(columns, task_columns);
    const Size batch = task / down / across;
    const Size row = task % down * task_rows;
    const Size column = task / down % across * task_columns;
    return {batch,
            row,
            std::min(task_rows, rows - row),
            column,
            std::min(task_columns, columns - column),
            has_groups ? row : batch * rows + row,
            has_groups ? batch * columns + column : column};
  }
};

inline constexpr Size kMostTaskRows = 128;
// In one iteration, which is all that an integer product has.
inline constexpr Size kMostTaps = 32;
// Of an integer product, whose sums have 32 bits.
inline constexpr Size kMostIntegerTerms = 1 << 15;
// A task of a window has at most this many columns, and an iteration of a product this many terms for one
// tap.
inline constexpr Size kLongestRun = 1024;

// Where the left operand's elements are, for each row of the result and each tap. The rows are lines of
// `width` pixels. A line's taps are in a table, and those along it follow as in a WindowAxis.
struct Taps {
  List<Size> lines;  // by line, then tap; negative in the padding
  Size line_taps = 1;
  Size width = 1;
  Size input_width = 1;
  Size step = 0;  // from one pixel of the input to the next
  Size size = 1;
  Size stride = 1;
  Size dilation = 1;
  Size spread = 1;
  Size before = 0;
  bool has_padding = false;

  Size count() const { return line_taps * size; }
};

// A weight that stays as small as its file has it: half floats, or the planes of attr::DecodeBlocks. For each
// block of its rows, a panel has a record, whose own rows have 32 bits for each column.
struct Codes {
  // A book has sixteen unsigned bytes, or the first byte of each of sixteen floats, then the second, and so
  // on.
  enum class Book : std::uint8_t { none, of_bytes, of_floats };

  int bits = 0;  // 16 for half floats, which have no scales
  int high_bits = 0;
  int zero = 0;
  Book book = Book::none;
  DType half = DType::f16;
  bool allows_rounding = false;
  int block = 0;
  int group = 0;  // it divides the block, and has one step if there are steps
  // Where each part starts among a record's rows, or zero if there is none. The scales are first.
  int zeros = 0;
  int offsets = 0;
  int steps = 0;
  int offset_steps = 0;
  // A code's high bits are in the same byte of their word as it is of its own, and follow those of the codes
  // that lie lower in that byte, or in earlier words.
  int high = 0;
  int words = 0;  // the first code is in the lowest bits
  int record = 0;
};

// A longer group's sum of integers might not fit in 32 bits.
inline constexpr int kLongestGroup = 64;

// The right operand of a product, in panels of neighbouring columns.
struct Panels {
  List<Size> batches;  // the offset of each
  Size row_stride = 0;
  Size panel_stride = 0;
  DType dtype = DType::f32;  // a cache may have half floats
  Codes codes;               // if it has any bits
  Place book;
  // An integer product's panel has a row with each column's total, less its zero points, and a row with
  // those. Then a word has four signed bytes of a column, and each tap starts a word. If any zero point is
  // not zero, this is one more vector of such words, all of whose bytes are 1.
  Place ones;
};

// The part of an epilogue that products and windows do before their sums leave the registers.
struct Finish {
  struct Addend {
    Place place;
    Size row_stride = 0;
  };
  std::array<Addend, 2> addends;
  int count = 0;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
};

// What a quantised layer does after its Finish, in this order.
struct Rescale {
  bool is_used = false;
  bool rounds_sums = false;
  float factor = 1;
  Place scales;
  bool scales_each_column = false;
  Finish finish;  // its bounds come last of all
  float divisor = 1;
  bool rounds = false;
  float offset = 0;
  Place bytes;  // if there are any, the results go here instead
};

// Images [N, H, W, C], and the bins of each region of them.
struct Regions {
  std::array<Size, 4> sizes{};
  std::array<Size, 4> strides{};
  Size bin_rows = 1;
  Size bin_columns = 1;
  Size samples = 0;
};

// The matrices of a grouped product, as attr::GroupedMatmul has them.
struct Groups {
  int bits = 0;
  Size block = 1;
  Size choices = 1;  // that share a row of the left operand
  Place scales;
  Place zeros;
};

enum class Kernel : std::uint8_t {
  map,
  product,
  integer_product,  // left has the bytes of the shape's ByteDot, and third their i32 zero point
  dots,             // a product whose right operand has whole columns in memory, `panel_stride` apart
  look_up,          // left has an i32 column of the right operand, of codes, for each row
  // The grid's batches are right's matrices, and its columns their rows. Third has `extent` choices.
  grouped_product,
  depthwise,  // right is [taps, columns]
  pool,
  reduce,  // left is [rows, depth, columns]
  // Left is [rows, depth, columns], right has its i64 indexes, and the result is [rows, extent, columns].
  scatter,
  overlap_add,        // left is [rows / depth, taps, depth, windows, columns]
  overlap_add_image,  // a row is an image
  // Left has `depth` boxes for each `extent` rows, right their scores, and third the two limits.
  suppression,
  roi_align,  // the rows are regions, and the columns channels
  softmax,    // these four work along the rows of left
  log_softmax,
  layer_norm,
  rms_norm,
  scan,   // left and the result are [rows, depth, columns]
  top_k,  // left has rows of `depth`. `fn` is max or min, and the second result gets the i32 positions.
  // Left is what the input feeds, for `depth` steps. The grid is that of the hidden state, the second result.
  recurrent,
  attention,  // the grid's batches are the heads of the keys, and its rows those of all the heads that share
              // them
};

// An operand of attention, over [batch, heads, rows, columns].
struct Strided {
  Place place;
  List<Size> starts;  // by batch, then head
  Size row_stride = 0;
  Size column_stride = 0;
  DType dtype = DType::f32;
};

// As attr::Attention. The operands that it lacks have no tensor.
struct Attention {
  Strided queries, keys, values, mask, bias, lengths, first, sinks;
  Size sharers = 1;  // the heads of queries for each head of keys
  Size key_count = 0;
  Size window = 0;
  float scale = 1;
  float softcap = 0;
  float masked_score = 0;
  bool zeroes_hidden_rows = false;
  bool zeroes_nan_rows = false;
};

struct Step;

struct Recurrence {
  PlainCell cell;
  Size width = 0;  // of all the gates
  Place lengths;
  Place vectors;
  Place memories;       // an LSTM's cell state
  List<Step> products;  // of one step
};

// Each task computes its tile of `result`, and then runs the map over that tile, if there is one.
struct Step {
  Kernel kernel = Kernel::map;
  Fn fn = Fn::add;
  DType dtype = DType::f32;
  bool is_shared = false;  // between threads
  float epsilon = 0;
  Grid grid;
  Size depth = 0;  // for one tap
  Place left;
  Place right;
  Place result;
  Place second_result;
  List<Size> left_batches;
  Taps taps;
  Panels panels;
  Finish finish;
  Rescale rescale;
  Map map;
  List<Recurrence> recurrence;
  List<Attention> attention;

  Place third;  // operand
  Place scratch;
  Size extent = 0;
  Regions regions;
  Groups groups;
  Taps taps_down;
  bool indexes_each_column = false;
  bool orders_corners = false;
  bool drops_at_limit = false;
};

// One run of a program, as one thread sees it. The program starts with its List<Step>.
struct Frame {
  const std::byte* program = nullptr;
  std::byte* const* tensors = nullptr;
  std::byte* scratch = nullptr;

  template <class T>
  std::span<const T> operator[](List<T> list) const {
    return {reinterpret_cast<const T*>(program + list.start), static_cast<std::size_t>(list.count)};
  }
  template <class T>
  T* at(Place place) const {
    return reinterpret_cast<T*>(tensors[place.tensor]) + place.offset;
  }
  // An element of `width` bytes, `index` after the place.
  std::byte* at(Place place, Size index, Size width) const {
    return tensors[place.tensor] + (place.offset + index) * width;
  }
  std::span<const Step> steps() const { return (*this)[*reinterpret_cast<const List<Step>*>(program)]; }
};

}  // namespace weft::simd
