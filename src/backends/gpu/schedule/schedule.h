// Chooses each template's schedule from its sizes and the target.
#pragma once

#include "backends/gpu/guards.h"
#include "backends/gpu/target.h"

namespace weft {

// About how many the GPU has.
inline double cores_of(const Target& target) { return static_cast<double>(target.resident_threads) / 768; }

// The least one that is at least `at_least`, or else `limit`, which is one too.
int power_of_two(std::int64_t at_least, int limit);

// What a product may do to its factors.
enum class Factors : std::uint8_t { keep, scale_and_round, round };

ContractSchedule choose_schedule(const ContractSize& size, Factors factors, const Target& target,
                                 Guards& guards);
// None if the plain product is better.
std::optional<WinogradSchedule> choose_winograd(const Graph& graph, const Node& node, const Target& target,
                                                Guards& guards);
AttentionSchedule choose_schedule(const AttentionSize& size, bool rounds_factors, const Target& target,
                                  Guards& guards);
// What a thread of attention takes of a value, with these threads across.
int value_quads_for(std::int64_t quads, int threads_across);
// Whether a workgroup for each row would leave most of the GPU idle for long.
bool has_few_long_rows(const Dim& rows, const Dim& length, const Target& target, Guards& guards);
RowSchedule choose_schedule(const RowSize& size, const Target& target, Guards& guards);

}  // namespace weft
