// Scatter and overlap-add, which both go through their operand once and write where it says.

template <class T>
HWY_INLINE T combined(Fn fn, T a, T b) {
  const auto by = [&]<Fn kFn>() {
    if constexpr (std::is_same_v<T, float>) {
      return scalar_math::Function<kFn>::on_floats(a, b);
    } else {
      return static_cast<T>(scalar_math::Function<kFn>::on_ints(a, b, std::is_signed_v<T>));
    }
  };
  if (fn == Fn::add) return by.template operator()<Fn::add>();
  if (fn == Fn::mul) return by.template operator()<Fn::mul>();
  return fn == Fn::min ? by.template operator()<Fn::min>() : by.template operator()<Fn::max>();
}

template <class T>
void scatter_into(T* out, const std::int64_t* indexes, const T* updates, const Step& step) {
  const Size columns = step.grid.columns;
  const auto length = static_cast<std::uint64_t>(step.extent);
  const Fn fn = step.fn;
  if (!step.indexes_each_column) {
    const Loop combine = loop_for(fn, step.dtype);
    for (Size update = 0; update < step.depth; ++update) {
      if (static_cast<std::uint64_t>(indexes[update]) >= length) continue;
      T* const row = out + indexes[update] * columns;
      combine(row, row, updates + update * columns, columns);
    }
    return;
  }
  if (fn == Fn::second && columns == 1) {
    for (Size at = 0, count = step.depth; at < count; ++at) {
      if (static_cast<std::uint64_t>(indexes[at]) < length) out[indexes[at]] = updates[at];
    }
    return;
  }
  for (Size at = 0, column = 0, count = step.depth * columns; at < count; ++at) {
    if (static_cast<std::uint64_t>(indexes[at]) < length) {
      T& element = out[indexes[at] * columns + column];
      element = fn == Fn::second ? updates[at] : combined(fn, element, updates[at]);
    }
    if (++column == columns) column = 0;
  }
}

void scatter(const Frame& frame, const Step& step, const Tile& tile) {
  const Size columns = step.grid.columns;
  const Size indexes = step.depth * (step.indexes_each_column ? columns : 1);
  visit_register(step.dtype, [&]<class T>(T) {
    for (Size row = tile.row; row < tile.row + tile.rows; ++row) {
      scatter_into(frame.at<T>(step.result) + row * step.extent * columns,
                   frame.at<std::int64_t>(step.right) + row * indexes,
                   frame.at<T>(step.left) + row * step.depth * columns, step);
    }
  });
}

// x has one row of windows for each tap, `pitch` apart.
template <class T>
void add_windows(T* out, const T* x, Size pitch, const Taps& taps, Size columns) {
  // Windows that are far apart go a few at a time, so that the next tap finds their lines in the cache.
  const Size windows = taps.input_width;
  const Size block = taps.stride > 8 ? 32 : windows;
  for (Size start = 0; start < windows; start += block) {
    for (Size tap = 0; tap < taps.size; ++tap) {
      const auto place = [&](Size window) {
        return std::int64_t{window} * taps.stride + std::int64_t{tap} * taps.dilation - taps.before;
      };
      Size first = start;
      Size last = std::min(start + block, windows);
      while (first < last && place(first) < 0) ++first;
      while (first < last && place(last - 1) >= taps.width) --last;
      if (first == last) continue;
      T* to = out + place(first) * columns;
      const T* from = x + tap * pitch + first * columns;
      const Size run = taps.stride == 1 ? (last - first) * columns : columns;
      const Size step = taps.stride * columns;
      for (const T* const end = from + (last - first) * columns; from != end; from += run, to += step) {
        if (run == 1) {
          *to += *from;
          continue;
        }
        WEFT_INDEPENDENT
        for (Size i = 0; i < run; ++i) to[i] += from[i];
      }
    }
  }
}

// The same for a stride of one, and several rows at once. A tap's are neighbours, so x is read in order.
void add_close_windows(float* out, const float* x, Size pitch, const Taps& taps, Size columns, Size rows) {
  for (Size tap = 0; tap < taps.size; ++tap) {
    const std::int64_t shift = std::int64_t{tap} * taps.dilation - taps.before;
    const auto within = [&](std::int64_t window) {
      return static_cast<Size>(std::clamp<std::int64_t>(window, 0, taps.input_width));
    };
    const Size first = within(-shift);
    const Size run = (within(taps.width - shift) - first) * columns;
    for (Size row = 0; row < rows && run > 0; ++row) {
      float* const to = out + (row * taps.width + first + shift) * columns;
      const float* const from = x + tap * pitch + (row * taps.input_width + first) * columns;
      for (Size i = 0; i < run; i += kLanes) {
        store(hn::Add(load(to + i, run - i), load(from + i, run - i)), to + i, run - i);
      }
    }
  }
}

// Adds so many rows of windows, which follow one another in x, to as many rows of the result.
void add_rows(const Frame& frame, const Step& step, Size to, Size from, Size pitch, Size rows) {
  const Taps& taps = step.taps;
  const Size columns = step.grid.columns;
  if (taps.stride == 1 && step.dtype == DType::f32) {
    return add_close_windows(frame.at<float>(step.result) + to, frame.at<float>(step.left) + from, pitch,
                             taps, columns, rows);
  }
  visit_register(step.dtype, [&]<class Held>(Held) {
    // Integers wrap.
    using T = std::conditional_t<std::is_same_v<Held, float>, float, decltype(order_key(Held{}))>;
    for (Size row = 0; row < rows; ++row) {
      add_windows(frame.at<T>(step.result) + to + row * taps.width * columns,
                  frame.at<T>(step.left) + from + row * taps.input_width * columns, pitch, taps, columns);
    }
  });
}

void clear_results(const Frame& frame, const Step& step, Size first, Size count) {
  visit_register(step.dtype, [&]<class T>(T) { std::fill_n(frame.at<T>(step.result) + first, count, T{}); });
}

constexpr Size kCachedResults = 4096;

void overlap_add(const Frame& frame, const Step& step, const Tile& tile) {
  const Size width = step.taps.width * step.grid.columns;
  const Size line = step.taps.input_width * step.grid.columns;
  const Size most = std::max<Size>(kCachedResults / width, 1);
  for (Size row = tile.row, rows = 0; row < tile.row + tile.rows; row += rows) {
    rows = std::min({most, tile.row + tile.rows - row, step.depth - row % step.depth});
    const Size first_line = row / step.depth * step.taps.size * step.depth + row % step.depth;
    clear_results(frame, step, row * width, rows * width);
    add_rows(frame, step, row * width, first_line * line, step.depth * line, rows);
  }
}

void overlap_add_image(const Frame& frame, const Step& step, const Tile& tile) {
  const Taps& down = step.taps_down;
  const Size width = step.taps.width;
  const Size line = step.taps.input_width;
  const Size pitch = down.input_width * line;
  const Size most = down.stride == 1 ? std::max<Size>(kCachedResults / width, 1) : 1;
  for (Size image = tile.row; image < tile.row + tile.rows; ++image) {
    clear_results(frame, step, image * down.width * width, down.width * width);
    for (Size start = 0; start < down.input_width; start += most) {
      for (Size tap = 0; tap < down.size; ++tap) {
        const std::int64_t top =
            std::int64_t{start} * down.stride + std::int64_t{tap} * down.dilation - down.before;
        const std::int64_t first = std::max<std::int64_t>(-top, 0);
        const auto last = std::min<std::int64_t>({most, down.input_width - start, down.width - top});
        if (first >= last) continue;
        add_rows(
            frame, step, static_cast<Size>((image * down.width + top + first) * width),
            static_cast<Size>((image * down.size + tap) * step.taps.size * pitch + (start + first) * line),
            pitch, static_cast<Size>(last - first));
      }
    }
  }
}
