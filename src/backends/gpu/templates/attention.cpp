// Attention with an online softmax. A thread keeps its rows' largest scores, totals and weighted sums in
// registers, and rescales them for each block of keys, so no score reaches memory.
#include <cmath>

#include "backends/gpu/templates/attention_rows.h"
#include "backends/gpu/templates/product.h"
#include "backends/gpu/templates/taps.h"
#include "base/math.h"

namespace weft {
namespace {

using ir::Ref;
using Refs = std::vector<Ref>;

// What lies in shared memory, in vectors. Lines are padded, to start in other banks.
struct AttentionMemory {
  AttentionMemory(const AttentionSchedule& s, const AttentionSize& size)
      : query_steps(s.holds_queries
                        ? static_cast<int>(round_up(ceil_div(size.depth.constant(), 4), s.depth_steps))
                        : s.depth_steps),
        query_stride(padded(query_steps, s)),
        key_stride(padded(s.depth_steps, s)),
        share_stride(padded(s.block_keys() / 4, s)),
        value_stride(s.matrix > 0 ? padded(s.tile_quads(), s) : s.tile_quads()),
        sum_stride(std::max(s.block_keys() / 4, s.tile_quads()) + 2),
        queries(s.tile_rows() * query_stride),
        // The keys are done with by the time that their shares are known.
        shares(std::max(s.block_keys() * key_stride, s.tile_rows() * share_stride)),
        values(s.key_steps * 4 * value_stride),
        sums(s.matrix > 0 ? s.tile_rows() * sum_stride : 0),
        exchange(s.threads() * static_cast<int>(ceil_div(s.rows, 4))) {}

  static int padded(int vectors, const AttentionSchedule& s) {
    return s.matrix > 0 ? vectors + 2 : vectors | 1;
  }

  int query_steps;
  int query_stride;
  int key_stride;
  int share_stride;
  int value_stride;
  int sum_stride;
  int queries;
  int shares;
  int values;
  int sums;  // through which those of subgroup matrices reach their threads
  int exchange;
};

class AttentionTile : AttentionRows {
 public:
  AttentionTile(Fused& fused, const AttentionSchedule& schedule, std::optional<Parts> parts,
                const FoldGrid& fold)
      : AttentionRows(fused), s_(schedule), parts_(std::move(parts)) {
    const Shape grid{ceil_div(size.rows, s_.tile_rows()), size.batch, parts_ ? parts_->count : 1,
                     ceil_div(quads, s_.tile_quads())};
    const ir::Builder::Place place = b.launch(product(grid), s_.threads(), fold(product(grid)));
    const Index tile = unflatten(place.group, grid);
    // Later queries see more keys, so they start first.
    first_row_ = b.index(options.is_causal ? grid[0] - 1 - tile[0] : tile[0], grid[0]) * s_.tile_rows();
    problem_ = b.index(tile[1], grid[1]);
    part_ = b.index(tile[2], grid[2]);
    first_quad_ = b.index(tile[3], grid[3]) * s_.tile_quads();
    thread_ = place.thread;
    std::tie(down_, across_) = place_in_squares(b, thread_, s_.threads_down, s_.threads_across);
    if (s_.matrix > 0) subgroup_ = b.split(b.subgroup(subgroups()), {subgroups()})[0];
  }

  void build() {
    sums_ = zeroed(b, s_.rows * s_.value_quads, kVector);
    totals_ = zeroed(b, s_.rows, {DType::f32});
    for (int i = 0; i < s_.rows; ++i) peaks_.push_back(b.variable(b.real(kLowest)));
    if (options.has_lengths) {
      const Ref given = stretched(operands.lengths, {key_head(problem_)[0], 0, 0, 0});
      key_count_ = within_keys(given);
    }
    const auto [start, end] = seen_keys();
    const Expr first = start / s_.block_keys();
    const Expr blocks = ceil_div(end, s_.block_keys()) - first;
    const Dim parts = parts_ ? parts_->count : 1;
    if (s_.holds_queries) stage_queries(0);
    const auto first_key_of = [&](const Expr& iteration) {
      return b.clamped(b.index(first + iteration * parts + part_, std::numeric_limits<std::int32_t>::max()),
                       ceil_div(size.keys, s_.block_keys())) *
             s_.block_keys();
    };
    // Each operand's next block is on its way while the other's is multiplied.
    std::vector<Staged> keys = s_.prefetches ? fetch_keys(first_key_of(0), 0) : std::vector<Staged>();
    Refs held;
    for (const Staged& each : keys) held.push_back(b.variable(each.value));
    b.loop(ceil_div(blocks - part_, parts), [&](const Expr& iteration) {
      const Expr first_key = first_key_of(iteration);
      for (std::size_t i = 0; i < keys.size(); ++i) keys[i].value = b.read(held[i]);
      std::vector<Staged> values;
      const Refs found =
          scores([&](const Expr& step) { return s_.prefetches ? keys : fetch_keys(first_key, step); },
                 [&] {
                   if (s_.prefetches) values = fetch_values(first_key, 0);
                 });
      fold_in(masked(found, first_key));
      add_values([&](const Expr& step) { return s_.prefetches ? values : fetch_values(first_key, step); },
                 [&] {
                   if (!s_.prefetches) return;
                   const std::vector<Staged> next = fetch_keys(first_key_of(iteration + 1), 0);
                   for (std::size_t i = 0; i < next.size(); ++i) b.assign(held[i], next[i].value);
                 });
    });
    finish();
  }

 private:
  static constexpr ir::Type kVector{DType::f32, 4};

  DType factor_type() const { return s_.matrix > 0 ? DType::f16 : DType::f32; }
  Expr own_row(int i) const { return i * s_.threads_down + down_; }
  Expr own_quad(int j) const { return j * s_.threads_across + across_; }
  Index query_at(const Expr& in_tile) { return query(problem_, b.clamped(first_row_ + in_tile, size.rows)); }
  Refs lanes_of(Ref x) { return {b.extract(x, 0), b.extract(x, 1), b.extract(x, 2), b.extract(x, 3)}; }

  Expr within_keys(Ref position) {
    return b.index(b.call(Fn::min, {b.call(Fn::max, {position, b.integer(0)}), b.value(size.keys)}),
                   size.keys + 1);
  }

  // The last key that a causal query sees.
  Ref own_key(const Index& at) {
    return b.call(Fn::add, {stretched(operands.first, {at[0], 0, at[2], 0}), b.value(at[2])});
  }

  // The keys outside this range are hidden from all of the tile's rows.
  std::pair<Expr, Expr> seen_keys() {
    const auto shared = [&](const Expr& key) {
      return b.index(b.uniformly(thread_, b.value(key)), size.keys + 1);
    };
    if (!options.is_causal || k.graph[node.operands[operands.first]].shape[2] != 1) {
      return {0, options.has_lengths ? shared(key_count_) : size.keys};
    }
    const Expr last = within_keys(b.call(Fn::add, {own_key(query_at(s_.tile_rows() - 1)), b.integer(1)}));
    const Expr end = shared(b.index(b.call(Fn::min, {b.value(last), b.value(key_count_)}), size.keys + 1));
    const std::optional<std::int32_t> window = options.finite_window();
    if (!window) return {0, end};
    const Ref first = b.call(Fn::max, {own_key(query_at(0)), b.integer(0)});
    return {shared(within_keys(b.call(Fn::sub, {first, b.integer(*window - 1)}))), end};
  }

  // Four elements of a row, from `quad` * 4. Those past its end repeat others.
  Ref load_quad(const Expr& quad, const Dim& length, const std::function<Ref(const Expr&)>& load) {
    if (length.is_multiple_of(4)) return b.stretch(load(b.clamped(quad, length / 4) * 4 + ir::lane()), 4);
    Refs lanes;
    for (int lane = 0; lane < 4; ++lane) lanes.push_back(load(b.clamped(quad * 4 + lane, length)));
    return b.compose(std::move(lanes));
  }

  // Four steps of a query or a key, with zeros past its end.
  Ref load_steps(int operand, const Index& row, const Expr& step) {
    const Ref steps = load_quad(step, size.depth, [&](const Expr& depth) {
      return k.load(node.operands[operand], appended(row, {depth}));
    });
    if (size.depth.is_multiple_of(4)) return b.select(b.below(step, size.depth / 4), steps, b.real(0));
    Refs lanes = lanes_of(steps);
    for (int i = 0; i < 4; ++i) lanes[i] = b.select(b.below(step * 4 + i, size.depth), lanes[i], b.real(0));
    return b.compose(std::move(lanes));
  }

  // A key past the end is the last one again, which then has no share.
  Index key_at(const Expr& key) { return appended(key_head(problem_), {b.clamped(key, size.keys)}); }

  // A vector on its way to shared memory.
  struct Staged {
    Expr address;
    Ref value;
    ir::Mask wanted;
  };

  // The threads share the loads of a block of `lines` by `length`.
  std::vector<Staged> fetch(int lines, int length,
                            const std::function<Staged(const Expr&, const Expr&)>& load) {
    std::vector<Staged> all;
    const bool is_even = s_.threads() % length == 0;
    for (int first = 0; first < lines * length; first += s_.threads()) {
      const int count = std::min(lines * length - first, s_.threads());
      Index at =
          is_even ? b.split(thread_, {count / length, length}) : b.split(thread_ + first, {lines, length});
      if (is_even) at[0] = at[0] + first / length;
      all.push_back(load(at[0], at[1]));
      all.back().wanted = b.below(thread_, count);
    }
    return all;
  }

  void stash(int array, const std::vector<Staged>& all) {
    for (const Staged& each : all) {
      b.branch(each.wanted,
               [&] { b.store_shared(array, each.address, b.convert(each.value, factor_type())); });
    }
  }

  void stage_queries(const Expr& first_step) {
    stash(queries_, fetch(s_.tile_rows(), memory_.query_steps, [&](const Expr& line, const Expr& step) {
            return Staged{line * memory_.query_stride + step,
                          load_steps(0, query_at(line), first_step + step)};
          }));
  }

  int subgroups() const { return s_.threads() / s_.subgroup; }

  // The variables for a product whose result has this many quads in a row.
  Refs empty_sums(int width) {
    if (s_.matrix == 0) return zeroed(b, s_.rows * width / s_.threads_across, kVector);
    return zeroed(b, s_.tile_rows() / subgroups() / s_.matrix * (width * 4 / s_.matrix),
                  {DType::f32, s_.matrix, ir::Matrix::result});
  }

  // Rows in shared memory, from a step on.
  struct Lefts {
    int array;
    int stride;
    Expr first;
  };

  // Adds that many steps of a product to its sums. `rights_at` gives four steps of each own quad.
  void multiply_vectors(const Lefts& lefts, int steps, const std::function<Refs(const Expr& step)>& rights_at,
                        std::span<const Ref> sums) {
    const std::size_t across = sums.size() / s_.rows;
    b.unrolled_loop(steps, s_.unroll, [&](const Expr& step) {
      const Refs rights = rights_at(step);
      for (int i = 0; i < s_.rows; ++i) {
        const Ref own = b.load_shared(lefts.array, own_row(i) * lefts.stride + lefts.first + step);
        add_products(b, lanes_of(own), rights, sums.subspan(i * across, across));
      }
    });
  }

  // Each subgroup has some whole rows. The right operand's lines are its columns, or its steps.
  void multiply_matrices(const Lefts& lefts, int steps, int array, int stride, bool by_columns,
                         const Refs& sums) {
    const int side = s_.matrix;
    const int height = s_.tile_rows() / subgroups();
    const int across = static_cast<int>(sums.size()) / (height / side);
    for (int step = 0; step < steps; step += side / 4) {
      Refs rights;
      for (int j = 0; j < across; ++j) {
        const int address = by_columns ? j * side * stride + step : step * 4 * stride + j * side / 4;
        rights.push_back(
            b.load_matrix({DType::f16, side, ir::Matrix::right}, array, address, stride, by_columns));
      }
      auto sum = sums.begin();
      for (int row = 0; row < height; row += side) {
        const Expr address = (subgroup_ * height + row) * lefts.stride + lefts.first + step;
        const Ref own =
            b.load_matrix({DType::f16, side, ir::Matrix::left}, lefts.array, address, lefts.stride, false);
        for (const Ref right : rights) b.add_matrix_product(*sum++, own, right);
      }
    }
  }

  // For each of a thread's rows, each of its quads. No thread knows which elements of a matrix it has, so
  // those go through shared memory.
  Refs own_values(const Refs& sums, int width) {
    Refs values;
    for (const Ref sum : sums) values.push_back(b.read(sum));
    if (s_.matrix == 0) return values;
    const int across = width * 4 / s_.matrix;
    for (int i = 0; i < std::ssize(values); ++i) {
      const Expr row = subgroup_ * (s_.tile_rows() / subgroups()) + i / across * s_.matrix;
      b.store_matrix(products_, row * memory_.sum_stride + i % across * s_.matrix / 4, memory_.sum_stride,
                     values[i]);
    }
    b.barrier();
    values.clear();
    for (int i = 0; i < s_.rows; ++i) {
      for (int j = 0; j < width / s_.threads_across; ++j) {
        values.push_back(b.load_shared(products_, own_row(i) * memory_.sum_stride + own_quad(j)));
      }
    }
    return values;
  }

  // The four keys of a quad lie far apart, so that neighbouring threads read neighbouring lines.
  Expr key_in_line(const Expr& line) {
    if (s_.matrix > 0) return line;
    const Index key = b.split(line, {4, s_.block_keys() / 4});
    return key[1] * 4 + key[0];
  }

  Refs own_keys_at(const Expr& step) {
    Refs rights;
    for (int j = 0; j < s_.key_quads; ++j) {
      std::array<Refs, 4> square;
      for (int i = 0; i < 4; ++i) {
        square[i] = lanes_of(
            b.load_shared(shares_, (i * s_.block_keys() / 4 + own_quad(j)) * memory_.key_stride + step));
      }
      for (int i = 0; i < 4; ++i) {
        rights.push_back(b.compose({square[0][i], square[1][i], square[2][i], square[3][i]}));
      }
    }
    return rights;
  }

  Refs own_values_at(const Expr& step) {
    Refs rights;
    for (int j = 0; j < s_.value_quads; ++j) {
      for (int i = 0; i < 4; ++i) {
        rights.push_back(b.load_shared(values_, (step * 4 + i) * memory_.value_stride + own_quad(j)));
      }
    }
    return rights;
  }

  std::vector<Staged> fetch_keys(const Expr& first_key, const Expr& first_step) {
    return fetch(s_.block_keys(), s_.depth_steps, [&](const Expr& line, const Expr& step) {
      return Staged{line * memory_.key_stride + step,
                    load_steps(1, key_at(first_key + key_in_line(line)), first_step + step)};
    });
  }

  std::vector<Staged> fetch_values(const Expr& first_key, const Expr& first_step) {
    return fetch(s_.key_steps * 4, s_.tile_quads(), [&](const Expr& line, const Expr& quad) {
      const Expr key = first_key + first_step * 4 + line;
      const Ref value = load_quad(first_quad_ + quad, size.columns, [&](const Expr& column) {
        return k.load(node.operands[2], appended(key_at(key), {column}));
      });
      // What lies past a length may be anything.
      return Staged{line * memory_.value_stride + quad,
                    options.has_lengths ? b.select(b.below(key, key_count_), value, b.real(0)) : value};
    });
  }

  // Gives the part of a block from a step on.
  using Source = std::function<std::vector<Staged>(const Expr& first_step)>;

  // `meanwhile` comes ahead of the multiplies.
  Refs scores(const Source& source, const std::function<void()>& meanwhile) {
    const Refs sums = empty_sums(s_.block_keys() / 4);
    b.loop(ceil_div(size.depth, s_.depth_steps * 4L), [&](const Expr& chunk) {
      const Expr first_step = chunk * s_.depth_steps;
      const std::vector<Staged> keys = source(first_step);
      b.barrier();
      stash(shares_, keys);
      if (!s_.holds_queries) stage_queries(first_step);
      b.barrier();
      meanwhile();
      const Lefts queries{queries_, memory_.query_stride, s_.holds_queries ? first_step : 0};
      if (s_.matrix > 0) {
        return multiply_matrices(queries, s_.depth_steps, shares_, memory_.key_stride, true, sums);
      }
      multiply_vectors(queries, s_.depth_steps, [&](const Expr& step) { return own_keys_at(step); }, sums);
    });
    return own_values(sums, s_.block_keys() / 4);
  }

  Ref scale() {
    if (!options.scale.empty()) return b.real(options.scale[0]);
    if (size.depth.is_constant()) return b.real(1 / std::sqrt(static_cast<double>(size.depth.constant())));
    return b.call(Fn::div, {b.real(1), b.call(Fn::sqrt, {b.convert(b.value(size.depth), DType::f32)})});
  }

  ir::Mask sees(const Index& at, const Expr& key) {
    const bool is_ragged = options.has_lengths || !size.keys.is_multiple_of(s_.block_keys());
    ir::Mask seen = is_ragged ? b.below(key, key_count_) : std::nullopt;
    if (!options.is_causal) return seen;
    seen = b.both(seen, b.call(Fn::at_most, {b.value(key), own_key(at)}));
    if (const std::optional<std::int32_t> window = options.finite_window()) {
      seen =
          b.both(seen, b.call(Fn::less, {b.call(Fn::sub, {own_key(at), b.value(key)}), b.integer(*window)}));
    }
    return seen;
  }

  Refs masked(Refs scores, const Expr& first_key) {
    for (int i = 0; i < std::ssize(scores); ++i) {
      const Index at = query_at(own_row(i / s_.key_quads));
      const Expr quad = first_key / 4 + own_quad(i % s_.key_quads);
      const auto operand = [&](int position) {
        return load_quad(quad, size.keys,
                         [&](const Expr& key) { return stretched(position, appended(at, {key})); });
      };
      Ref score = b.call(Fn::mul, {scores[i], scale()});
      if (options.softcap > 0) {
        const Ref cap = b.real(options.softcap);
        score = b.call(Fn::mul, {b.call(Fn::tanh, {b.call(Fn::div, {score, cap})}), cap});
      }
      if (options.has_mask) score = b.select(operand(operands.mask), score, b.real(options.masked_score));
      if (options.has_bias) score = b.call(Fn::add, {score, operand(operands.bias)});
      Refs lanes = lanes_of(score);
      for (int lane = 0; lane < 4; ++lane) {
        lanes[lane] = b.select(sees(at, quad * 4 + lane), lanes[lane], b.real(-INFINITY));
      }
      scores[i] = b.compose(std::move(lanes));
    }
    return scores;
  }

  // Combines a value for each own row with those of the other threads that have these rows.
  Refs across_threads(Refs values, const std::function<Ref(Ref, Ref)>& combine) {
    const int vectors = ceil_div(s_.rows, 4);
    values.resize(4UL * vectors, values[0]);
    const auto address = [&](int vector, const Expr& member) {
      return (vector * s_.threads_across + member) * s_.threads_down + down_;
    };
    for (int v = 0; v < vectors; ++v) {
      b.store_shared(exchange_, address(v, across_),
                     b.compose({values.begin() + 4L * v, values.begin() + 4L * v + 4}));
    }
    b.barrier();
    Refs combined;
    for (int v = 0; v < vectors; ++v) {
      Ref all = b.load_shared(exchange_, address(v, 0));
      for (int member = 1; member < s_.threads_across; ++member) {
        all = combine(all, b.load_shared(exchange_, address(v, member)));
      }
      std::ranges::copy(lanes_of(all), std::back_inserter(combined));
    }
    return combined;
  }

  // Moves what each row has so far to its new peak, and leaves the block's shares in shared memory. A NaN
  // needs no care in a peak, as it reaches the total anyway.
  void fold_in(const Refs& scores) {
    Refs peaks;
    for (const Ref peak : peaks_) peaks.push_back(b.read(peak));
    for (int i = 0; i < std::ssize(scores); ++i) {
      for (const Ref score : lanes_of(scores[i])) {
        peaks[i / s_.key_quads] = larger(peaks[i / s_.key_quads], score);
      }
    }
    peaks = across_threads(peaks, [&](Ref x, Ref y) { return larger(x, y); });
    for (int i = 0; i < s_.rows; ++i) {
      const Ref kept = share(b.read(peaks_[i]), peaks[i]);
      b.assign(peaks_[i], peaks[i]);
      for (int j = 0; j < s_.value_quads; ++j) {
        const Ref sum = sums_[i * s_.value_quads + j];
        b.assign(sum, b.call(Fn::mul, {b.read(sum), kept}));
      }
      Ref total = b.call(Fn::mul, {b.read(totals_[i]), kept});
      for (int j = 0; j < s_.key_quads; ++j) {
        const Ref shares = share(scores[i * s_.key_quads + j], peaks[i]);
        b.store_shared(shares_, own_row(i) * memory_.share_stride + own_quad(j),
                       b.convert(shares, factor_type()));
        for (const Ref each : lanes_of(shares)) total = b.call(Fn::add, {total, each});
      }
      b.assign(totals_[i], total);
    }
  }

  void add_values(const Source& source, const std::function<void()>& meanwhile) {
    const int chunks = s_.block_keys() / 4 / s_.key_steps;
    const Refs sums = s_.matrix > 0 ? empty_sums(s_.tile_quads()) : sums_;
    b.loop(chunks, [&](const Expr& chunk) {
      const Expr first_step = chunk * s_.key_steps;
      const std::vector<Staged> values = source(first_step);
      if (chunks > 1) b.barrier();
      stash(values_, values);
      b.barrier();
      meanwhile();
      const Lefts shares{shares_, memory_.share_stride, first_step};
      if (s_.matrix > 0) {
        return multiply_matrices(shares, s_.key_steps, values_, memory_.value_stride, false, sums);
      }
      multiply_vectors(shares, s_.key_steps, [&](const Expr& step) { return own_values_at(step); }, sums);
    });
    if (s_.matrix == 0) return;
    const Refs block = own_values(sums, s_.tile_quads());
    for (std::size_t i = 0; i < block.size(); ++i) {
      b.assign(sums_[i], b.call(Fn::add, {b.read(sums_[i]), block[i]}));
    }
  }

  void finish() {
    Refs totals;
    for (const Ref total : totals_) totals.push_back(b.read(total));
    totals = across_threads(totals, [&](Ref x, Ref y) { return b.call(Fn::add, {x, y}); });
    for (int i = 0; i < s_.rows; ++i) {
      b.branch(b.below(first_row_ + own_row(i), size.rows), [&] {
        finish_row(b.index(first_row_ + own_row(i), size.rows), {b.read(peaks_[i]), totals[i]},
                   std::span(sums_).subspan(std::size_t{1} * i * s_.value_quads, s_.value_quads));
      });
    }
  }

  void finish_row(const Expr& row, const Partial& partial, std::span<const Ref> sums) {
    const Index at = query(problem_, row);
    const auto leave = [&](const Expr& quad, Ref value) {
      k.store_own(parts_->sums, {part_, problem_, row, quad * 4 + ir::lane()}, value);
    };
    const std::function<Ref(Ref)> normalised = parts_ ? nullptr : normaliser(at, partial);
    for (int j = 0; j < s_.value_quads; ++j) {
      b.branch(b.below(first_quad_ + own_quad(j), quads), [&] {
        const Expr quad = b.index(first_quad_ + own_quad(j), quads);
        parts_ ? leave(quad, b.read(sums[j])) : store(at, quad, normalised(b.read(sums[j])));
      });
    }
    if (!parts_) return;
    b.branch(b.below(first_quad_ + across_, 1),
             [&] { leave(quads, b.compose({partial.peak, partial.total, partial.total, partial.total})); });
  }

  const AttentionSchedule& s_;
  const std::optional<Parts> parts_;
  const AttentionMemory memory_{s_, size};
  const int queries_ = b.shared_array({factor_type(), 4}, memory_.queries);
  const int shares_ = b.shared_array({factor_type(), 4}, memory_.shares);
  const int values_ = b.shared_array({factor_type(), 4}, memory_.values);
  const int products_ = s_.matrix > 0 ? b.shared_array(kVector, memory_.sums) : -1;
  const int exchange_ = b.shared_array(kVector, memory_.exchange);
  Expr first_row_;
  Expr problem_;
  Expr part_;
  Expr first_quad_;
  Expr thread_;
  Expr down_;
  Expr across_;
  Expr subgroup_;
  Expr key_count_ = size.keys;
  Refs peaks_;
  Refs totals_;
  Refs sums_;
};

}  // namespace

int shared_bytes(const AttentionSchedule& schedule, const AttentionSize& size) {
  constexpr int kBounds = 2;
  const AttentionMemory memory(schedule, size);
  return (schedule.matrix > 0 ? 8 : 16) * (memory.queries + memory.shares + memory.values) +
         16 * (memory.sums + memory.exchange + kBounds);
}

void attention_template(Fused& k, const AttentionSchedule& schedule, const FoldGrid& fold,
                        const std::string& description) {
  const AttentionRows rows(k);
  const AttentionSize& size = rows.size;
  std::optional<AttentionRows::Parts> parts;
  if (schedule.groups > 0) {
    const Dim tiles =
        size.batch * ceil_div(size.rows, schedule.tile_rows()) * ceil_div(rows.quads, schedule.tile_quads());
    // The memory does not depend on the keys, so that a decoder keeps its layout.
    constexpr int kMostParts = 64;
    const Dim most = max(min(schedule.groups / max(tiles, 1), kMostParts), 1);
    const Dim blocks = max(ceil_div(size.keys, schedule.block_keys()), 1);
    const Dim count = min(most, blocks);
    parts = {count, k.scratch(DType::f32, {blocks.is_constant() ? count : most, size.batch, size.rows,
                                           rows.quads * 4 + 4})};
  }
  AttentionTile(k, schedule, parts, fold).build();
  k.end_dispatch(description);
  if (!parts) return;
  rows.merge(*parts, fold);
  k.end_dispatch("attention merge");
}

}  // namespace weft
