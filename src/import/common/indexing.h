// Ways to pick elements by position that several formats define alike.
#pragma once

#include "graph/ops.h"

namespace weft::common {

// x[from:to:step] along one axis, as in Python.
Value slice_between(Value x, std::int64_t axis, const Dim& from, const Dim& to, std::int64_t step);
// Constant indexes are checked here. Those of a call are clamped where they are used.
Value checked_indexes(Value indexes, const Dim& size);
Value take_checked(Value x, Value indexes, std::int64_t axis);
// The last axis of `tuples` holds coordinates in x, after `batch` axes that the two share.
Value gather_nd(Value x, Value tuples, std::int64_t batch);
// Pads one axis with its own elements. The modes are NumPy's: edge, wrap, symmetric and reflect.
Value pad_from_inside(Value x, std::int64_t axis, const Dim& before, const Dim& after, std::string_view mode);
// The first or last position at which x has its extreme value, as i32. NaN counts as the extreme.
Value position_of(Fn extreme, Value x, std::int64_t axis, bool last);

}  // namespace weft::common
