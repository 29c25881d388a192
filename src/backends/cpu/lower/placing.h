// The steps that read or write at places which the data, or a window, gives.
#pragma once

#include "backends/cpu/lower/anchors.h"

namespace weft::cpu {

// For the primitive and for the composite.
std::vector<Term> lower_scatter(const Site& site, std::vector<Operand> operands);
std::vector<Term> lower_overlap_add(const Site& site, std::vector<Operand> operands);
std::vector<Term> lower_overlap_add_image(const Site& site, std::vector<Operand> operands);
std::vector<Term> lower_roi_align(const Site& site, std::vector<Operand> operands);
std::vector<Term> lower_grouped_matmul(const Site& site, std::vector<Operand> operands);
// Without a sigma.
std::vector<Term> lower_suppression(const Site& site, std::vector<Operand> operands);

}  // namespace weft::cpu
