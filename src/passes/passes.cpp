#include "passes/passes.h"

#include "passes/rewrite.h"

namespace weft {

Graph optimise(const Graph& graph) {
  verify(graph);
  Graph result = widen_half_floats(graph);
  for (const auto pass :
       {simplify, recognise_composites, sink_transposes, simplify, fold_into_contractions, simplify}) {
    result = pass(result);
  }
  return without_dead_nodes(result);
}

}  // namespace weft
