#include <algorithm>
#include <ranges>

#include "backends/gpu/emit/printer.h"
#include "backends/gpu/emit/routines.h"
#include "backends/gpu/emit/shaders.h"
#include "base/math.h"

namespace weft {
namespace {

// Each subgroup has matrices of its own, which the check for uniformity cannot tell from each thread's having
// them.
constexpr std::string_view kMatrixDirectives =
    "enable subgroups;\nenable chromium_experimental_subgroup_matrix;\n"
    "diagnostic(off, chromium.subgroup_matrix_uniformity);\n";

bool is_f16_value(const ir::Instruction& instruction) { return instruction.type.scalar == DType::f16; }

class WgslPrinter final : Printer {
 public:
  using Printer::Printer;

  Shader print() {
    const std::string statements = body();
    const bool has_subgroups =
        contains(kernel.instructions | std::views::transform(&ir::Instruction::kind), ir::Kind::subgroup_id);
    Shader shader{.directives =
                      std::ranges::any_of(kernel.instructions, is_f16_value) ? "enable f16;\n" : ""};
    if (has_subgroups) shader.directives += kMatrixDirectives;
    for (std::size_t i = 0; i < kernel.bindings.size(); ++i) {
      shader.bindings.push_back({declaration(i, kernel.bindings[i].is_written), declaration(i, true)});
    }
    std::string& text = shader.code;
    if (!kernel.uniforms.empty()) {
      text += str("@group(0) @binding({}) var<uniform> sizes: array<vec4<i32>, {}>;\n",
                  kernel.bindings.size(), ceil_div(std::ssize(kernel.uniforms), 4));
    }
    for (std::size_t i = 0; i < kernel.shared.size(); ++i) {
      text += str("var<workgroup> s{}: array<{}, {}>;\n", i, type_name(kernel.shared[i].type),
                  kernel.shared[i].length);
    }
    text +=
        routines_for(statements) +
        str("@compute @workgroup_size({})\n"
            "fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32{}) "
            "{{\n{}}}\n",
            kernel.threads, has_subgroups ? ", @builtin(subgroup_id) subgroup: u32" : "", statements);
    return shader;
  }

 private:
  // Writing one part of a vector may write all of it, so a result with scalar stores holds scalars.
  bool holds_vectors(std::size_t slot) const {
    const ir::Binding& binding = kernel.bindings[slot];
    return binding.has_vector_access && (!binding.is_written || !binding.has_scalar_access);
  }

  std::string declaration(std::size_t slot, bool writable) const {
    const ir::Binding& binding = kernel.bindings[slot];
    const std::string place = str("@group(0) @binding({})", slot);
    if (binding.format == Format::none) {
      return str(
          "{} var<storage, {}> t{}: array<{}>;\n", place, writable ? "read_write" : "read", slot,
          binding.is_atomic ? "atomic<i32>" : type_name({binding.scalar, holds_vectors(slot) ? 4 : 1}));
    }
    return binding.is_written
               ? str("{} var t{}: texture_storage_2d<{}, write>;\n", place, slot, binding.format)
               : str("{} var t{}: texture_2d<{}>;\n", place, slot, binding.scalar);
  }

  std::string store(const ir::Instruction& i) const {
    if (kernel[i.args[1]].type.width == 1 || holds_vectors(i.immediate)) {
      return str("t{}[{}] = {};", i.immediate, arg(i, 0), arg(i, 1));
    }
    return join(range(0, 4), " ", [&](std::int64_t lane) {
      return str("t{}[{} * 4 + {}] = {}.{};", i.immediate, arg(i, 0), lane, arg(i, 1), kLanes[lane]);
    });
  }

  std::string_view hidden_zero() const override { return "group.z"; }
  bool infers_types() const override { return true; }

  std::string own_form(const ir::Instruction& i) const override {
    switch (i.kind) {
      case ir::Kind::thread_id: return "i32(thread)";
      case ir::Kind::subgroup_id: return "i32(subgroup)";
      case ir::Kind::group_id:
        return (i.immediate == 0 ? "i32(group.x)" : str("i32(group.y * {}u + group.x)", ir::kGridRow)) +
               (kernel.runs_in_parts ? str(" + sizes[{}].w", kernel.uniforms.size() / 4 - 1) : "");
      case ir::Kind::load:
        if (i.type.width == 1 && holds_vectors(i.immediate)) {
          return str("t{0}[{1} >> 2u][{1} & 3]", i.immediate, arg(i, 0));
        }
        return str("t{}[{}]", i.immediate, arg(i, 0));
      case ir::Kind::load_texel:
        return str("textureLoad(t{}, vec2i({}, {}), 0){}", i.immediate, arg(i, 0), arg(i, 1),
                   i.type.width == 1 ? ".x" : "");
      case ir::Kind::load_shared: return str("s{}[{}]", i.immediate, arg(i, 0));
      case ir::Kind::load_uniformly: return str("workgroupUniformLoad(&s{}[0])", i.immediate);
      case ir::Kind::load_matrix:
        return str("subgroupMatrixLoad<{}, {}_major>(&s{}, {}, {})", type_name(i.type),
                   kernel[i.args[2]].immediate != 0 ? "col" : "row", i.immediate, arg(i, 0), arg(i, 1));
      case ir::Kind::store_matrix:
        return str("subgroupMatrixStore<row_major>(&s{}, {}, {}, {});", i.immediate, arg(i, 0), arg(i, 2),
                   arg(i, 1));
      case ir::Kind::add_matrix_product:
        return str("{0} = subgroupMatrixMultiplyAccumulate({1}, {2}, {0});", arg(i, 0), arg(i, 1), arg(i, 2));
      case ir::Kind::store: return store(i);
      case ir::Kind::atomic_max: return str("atomicMax(&t{}[{}], {});", i.immediate, arg(i, 0), arg(i, 1));
      case ir::Kind::store_texel:
        return str("textureStore(t{}, vec2i({}, {}), vec4({}));", i.immediate, arg(i, 0), arg(i, 1),
                   arg(i, 2));
      case ir::Kind::store_shared: return str("s{}[{}] = {};", i.immediate, arg(i, 0), arg(i, 1));
      default: ensure(i.kind == ir::Kind::barrier, "a compute shader has no fragment");
    }
    return "workgroupBarrier();";
  }
};

}  // namespace

Shader print_wgsl(const ir::Kernel& kernel) { return WgslPrinter(kernel).print(); }

}  // namespace weft
