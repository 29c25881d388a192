// The meaning of each composite op, in plain ops. The reference evaluator runs these.
#pragma once

#include "graph/ops.h"

namespace weft {

// What `node` computes, built on x in place of its operand.
Value decompose(const Node& node, Value x);

// A scatter in which each row of the result looks through all the updates for its own.
Value scatter_by_search(Value scattered);
// The same along any axis. The indexes broadcast to the updates, whose other sizes are x's.
Value scatter_by_search(Fn fn, Value x, Value indexes, Value updates, std::int64_t axis);

}  // namespace weft
