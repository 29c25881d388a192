// Axes, sizes and rearrangements that several formats define alike.
#pragma once

#include "import/common/results.h"

namespace weft::common {

// Axes as files write them, negative from the end, to axes of the graph.
std::int64_t resolve_axis(std::int64_t axis, int rank);
Ints resolve_axes(const Ints& axes, int rank);
// Asks for the call's sizes if any is open.
Ints fixed(const Shape& dims);

Value drop_axes(Value x, const Ints& axes);
// Sizes as a vector.
Value dims_value(Graph& graph, DType dtype, const Shape& dims);
// start, start + delta... up to but without limit.
Value sequence(Value start, Value limit, Value delta);
// One size may be -1, for whatever is left. A zero that is no size stands for x's own.
Value reshape_inferring(Value x, Shape target, bool zero_is_a_size);
// No axes means all of size 1.
Value squeeze(Value x, Ints axes);
Value unsqueeze(Value x, Ints axes);
Value tile(Value x, const Shape& repeats);
Results split_into(Value x, std::int64_t axis, const Shape& lengths);

}  // namespace weft::common
