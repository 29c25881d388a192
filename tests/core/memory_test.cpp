#include "lower/memory.h"

#include "support/support.h"

namespace weft::test {
namespace {

TEST(MemoryPlanner, AChainTakesTwoArenas) {
  std::vector<Lifetime> chain{{1024, 0, 1}};
  for (int i = 1; i < 50; ++i) chain.push_back({1024, i, i + 1, {i - 1}});
  EXPECT_EQ(plan_memory(chain).arena_bytes, (Ints{1024, 1024}));
}

TEST(MemoryPlanner, NeverOverlapsLiveTensorsOrSharesAnArenaWithinADispatch) {
  Random random(1);
  for (int trial = 0; trial < 100; ++trial) {
    std::vector<Lifetime> tensors(40);
    for (int i = 0; i < std::ssize(tensors); ++i) {
      tensors[i] = {16 * random.between(1, 400), i, i};
      for (std::int64_t reads = i == 0 ? 0 : random.between(1, 3); reads > 0; --reads) {
        tensors[i].apart_from.push_back(static_cast<int>(random.between(std::max(i - 9, 0), i - 1)));
        tensors[tensors[i].apart_from.back()].last = i;
      }
    }
    const MemoryPlan plan = plan_memory(tensors);
    for (int i = 0; i < std::ssize(tensors); ++i) {
      const auto [arena, offset] = plan.places[i];
      ASSERT_EQ(offset % kBindingAlignment, 0);
      ASSERT_LE(offset + tensors[i].bytes, plan.arena_bytes[arena]);
      for (int j = 0; j < i; ++j) {
        if (plan.places[j].arena != arena) continue;
        ASSERT_FALSE(contains(tensors[i].apart_from, j));
        const std::int64_t other = plan.places[j].offset;
        ASSERT_TRUE(tensors[j].last < i || other + tensors[j].bytes <= offset ||
                    offset + tensors[i].bytes <= other);
      }
    }
  }
}

}  // namespace
}  // namespace weft::test
