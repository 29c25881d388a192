// The interpreter of elementwise code. Each instruction runs over a block of a few rows, so that choosing it
// costs little, and the block stays in the first cache.

// A block in a tensor. The strides are in elements.
struct Cursor {
  std::byte* data = nullptr;
  Size row = 0;
  Size column = 1;
};

// As `convert`, which takes a half float through a double, and so is too slow for a cache.
template <class To, class From>
HWY_INLINE To converted(From value) {
  if constexpr (std::is_same_v<To, float> && std::is_same_v<From, Half<7>>) {
    return std::bit_cast<float>(std::uint32_t{value.bits} << 16);
  } else if constexpr (std::is_same_v<To, float> && std::is_same_v<From, Half<10>>) {
    const auto extended = static_cast<std::uint32_t>(static_cast<std::int16_t>(value.bits));
    const std::uint32_t moved = extended << 13 & 0x8fffffff;
    // The product mends the exponent's bias, a subnormal's too.
    const auto finite = std::bit_cast<std::uint32_t>(std::bit_cast<float>(moved) * 0x1p112F);
    return std::bit_cast<float>(finite | ((moved & 0xf800000) == 0xf800000 ? 0x7f800000U : 0U));
  } else {
    return convert<To>(value);
  }
}

template <class To, class From>
HWY_NOINLINE void copy_block(Cursor to, Cursor from, Size rows, Size columns) {
  if (columns < 4 && rows > columns) {
    std::swap(rows, columns);
    std::swap(to.row, to.column);
    std::swap(from.row, from.column);
  }
  for (Size row = 0; row < rows; ++row) {
    To* const out = reinterpret_cast<To*>(to.data) + row * to.row;
    const From* const in = reinterpret_cast<const From*>(from.data) + row * from.row;
    if (to.column == 1 && from.column == 1) {
      WEFT_INDEPENDENT
      for (Size i = 0; i < columns; ++i) out[i] = converted<To>(in[i]);
    } else if (to.column == 1 && from.column == 0) {
      const To value = converted<To>(*in);
      for (Size i = 0; i < columns; ++i) out[i] = value;
    } else {
#pragma clang loop vectorize(disable) unroll_count(4)
      for (Size i = 0; i < columns; ++i) out[i * to.column] = converted<To>(in[i * from.column]);
    }
  }
}

Size register_width(DType dtype) {
  return visit_register(dtype, []<class T>(T) { return Size{sizeof(T)}; });
}

Size element_width(DType dtype) {
  Size width = 0;
  visit_element(dtype, [&]<class Element>(Element) { width = sizeof(Element); });
  return width;
}

class Interpreter {
 public:
  Interpreter(const Frame& frame, const Map& map)
      : frame_(frame), map_(map), code_(frame[map.code]), sizes_(frame[map.sizes]) {}

  // A block ends where an axis does.
  void run(const Tile& tile) {
    const Size last = std::ssize(sizes_) - 1;
    const Size widest = std::min({tile.columns, sizes_[last], map_.block_columns});
    for (Size row = 0; row < tile.rows; row += rows_) {
      const Size rows_left = go_to(tile.result_row + row, 0, map_.row_axes - 1);
      rows_ = std::min({tile.rows - row, rows_left, kBlock / widest});
      for (Size column = 0; column < tile.columns; column += columns_) {
        columns_ = std::min(
            {tile.columns - column, go_to(tile.result_column + column, map_.row_axes, last), widest});
        run_block();
      }
    }
  }

 private:
  // Gives how much of the last axis is left.
  Size go_to(Size position, Size first, Size last) {
    for (Size axis = last; axis > first; --axis) {
      index_[axis] = position % sizes_[axis];
      position /= sizes_[axis];
    }
    index_[first] = position;
    return sizes_[last] - index_[last];
  }

  HWY_INLINE Size offset_of(const Instruction& walk) const {
    const std::span<const Size> strides = frame_[walk.strides];
    Size offset = 0;
#pragma clang loop vectorize(disable) unroll(disable)
    for (std::size_t axis = 0; axis < strides.size(); ++axis) offset += index_[axis] * strides[axis];
    return offset;
  }

  HWY_INLINE Cursor cursor_of(const Instruction& walk) const {
    const std::span<const Size> strides = frame_[walk.strides];
    return {frame_.at(walk.place, offset_of(walk), element_width(walk.dtype)), strides[map_.row_axes - 1],
            strides.back()};
  }

  // Then the block in memory can stand in for a register.
  HWY_INLINE bool is_like_register(const Cursor& cursor, DType dtype) const {
    return register_type(dtype) == dtype && (columns_ == 1 || cursor.column == 1) &&
           (rows_ == 1 || cursor.row == columns_);
  }

  static void load_block(DType dtype, const Cursor& to, const Cursor& from, Size rows, Size columns) {
    visit_stored(dtype, [&]<class Element>(Element) {
      copy_block<Register<Element>, Element>(to, from, rows, columns);
    });
  }

  void run_block() {
    const Instruction& store = code_.back();
    const Cursor destination = cursor_of(store);
    const bool is_direct = is_like_register(destination, store.dtype);
    for (const Instruction& each : code_.first(code_.size() - 1)) {
      std::byte* const own = frame_.scratch + each.result * kRegisterBytes;
      values_[each.result] = execute(each, is_direct && &each + 1 == &store ? destination.data : own);
    }
    const Cursor& result = values_[store.operands[0]];
    if (is_direct && result.data == destination.data) return;
    visit_stored(store.dtype, [&]<class Element>(Element) {
      copy_block<Element, Register<Element>>(destination, {result.data, columns_}, rows_, columns_);
    });
  }

  // Gives where the result is: at `out`, unless it is in memory already.
  HWY_INLINE Cursor execute(const Instruction& each, std::byte* out) {
    const Cursor result{out, columns_};
    const Size count = rows_ * columns_;
    const auto operand = [&](int i) -> const void* { return values_[each.operands[i]].data; };
    switch (each.code) {
      case Code::locate: return cursor_of(each);
      case Code::load: {
        const Cursor from = cursor_of(each);
        if (is_like_register(from, each.dtype)) return from;
        load_block(each.dtype, result, from, rows_, columns_);
        break;
      }
      case Code::gather: gather(each, result); break;
      case Code::position: positions(each, reinterpret_cast<std::int64_t*>(out)); break;
      case Code::constant: {
        std::uint64_t bits = each.bits;
        load_block(register_type(each.dtype), result, {reinterpret_cast<std::byte*>(&bits), 0, 0}, 1, count);
        break;
      }
      case Code::apply:
        loop_for(each.fn, each.from, each.has_constant)(out, operand(0),
                                                        each.has_constant ? &each.bits : operand(1), count);
        break;
      case Code::cast: cast(each.from, each.dtype, out, operand(0), count); break;
      case Code::bitcast: bitcast(each, result); break;
      default:
        (register_width(each.dtype) == 4 ? select<std::int32_t> : select<std::int64_t>)(out, operand(0),
                                                                                        operand(1),
                                                                                        operand(2), count);
    }
    return result;
  }

  void positions(const Instruction& each, std::int64_t* out) const {
    const std::span<const Size> strides = frame_[each.strides];
    for (Size row = 0, first = each.place.offset + offset_of(each); row < rows_;
         ++row, first += strides[map_.row_axes - 1]) {
      for (Size i = 0; i < columns_; ++i) *out++ = first + i * strides.back();
    }
  }

  // By way of the elements as they would be stored.
  void bitcast(const Instruction& each, const Cursor& result) const {
    alignas(kAlignment) std::array<std::byte, 4 * kBlock> elements;
    const Size count = rows_ * columns_;
    visit_stored(each.from, [&]<class Element>(Element) {
      copy_block<Element, Register<Element>>({elements.data()}, {values_[each.operands[0]].data}, 1, count);
    });
    load_block(each.dtype, result, {elements.data()}, 1, count);
  }

  void gather(const Instruction& each, const Cursor& result) const {
    const Cursor from = cursor_of(each);
    const Cursor& moves = values_[each.operands[0]];
    visit_stored(each.dtype, [&]<class Element>(Element) {
      for (Size row = 0; row < rows_; ++row) {
        const std::int64_t* const offsets =
            reinterpret_cast<const std::int64_t*>(moves.data) + row * moves.row;
        Element* const in = reinterpret_cast<Element*>(from.data) + row * from.row;
        auto* const out = reinterpret_cast<Register<Element>*>(result.data) + row * columns_;
        if (moves.column == 0) {
          copy_block<Register<Element>, Element>(
              {reinterpret_cast<std::byte*>(out)},
              {reinterpret_cast<std::byte*>(in + *offsets), 0, from.column}, 1, columns_);
          continue;
        }
#pragma clang loop vectorize(disable)
        for (Size i = 0; i < columns_; ++i) {
          out[i] = convert<Register<Element>>(in[offsets[i * moves.column] + i * from.column]);
        }
      }
    });
  }

  const Frame& frame_;
  const Map& map_;
  std::span<const Instruction> code_;
  std::span<const Size> sizes_;
  Size rows_ = 0;
  Size columns_ = 0;
  // An axis has at least two elements, or is one of the two that a matrix must have.
  std::array<Size, 8 * sizeof(Size) + 2> index_;
  std::array<Cursor, kRegisters> values_;
};

void run_map(const Frame& frame, const Map& map, const Tile& tile) { Interpreter(frame, map).run(tile); }
