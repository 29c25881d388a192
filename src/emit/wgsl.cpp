#include "emit/wgsl.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/math.h"
#include "emit/routines.h"

namespace weft {
namespace {

using ir::Instruction;
using ir::Intrinsic;
using ir::Kind;
using ir::Ref;
using ir::Type;

constexpr std::string_view kLanes = "xyzw";

std::string type_name(Type type) {
  if (ir::is_wide(type.scalar)) return "vec2u";
  return type.width == 1 ? std::string(to_string(type.scalar)) : str("vec4<{}>", type.scalar);
}

// Forms are written as in graph/scalar_functions.def; $r is the result's type.
std::string_view intrinsic_form(Intrinsic which) {
  switch (which) {
    case Intrinsic::fma: return "fma($0, $1, $2)";
    case Intrinsic::max_number: return "max($0, $1)";
    case Intrinsic::quotient: return "i32(u32($0) / u32($1))";
    case Intrinsic::floor_quotient: return "w_floor_quotient($0, $1)";
    case Intrinsic::in_range: return "u32($0) < u32($1)";
    case Intrinsic::shift_left: return "$0 << $1";
    case Intrinsic::shift_right: return "$0 >> $1";
    case Intrinsic::bitcast: return "bitcast<$r>($0)";
    case Intrinsic::saturate: return "w_saturate($0)";
    case Intrinsic::from_f16_bits: return "w_from_f16($0)";
    case Intrinsic::to_f16_bits: return "w_to_f16($0)";
    case Intrinsic::to_bf16_bits: break;
  }
  return "w_to_bf16($0)";
}

std::string conversion_form(DType from, DType to) {
  if (from == DType::f32 && to == DType::boolean) return "w_magnitude($0) != 0u";
  if (from == DType::f32 || (to == DType::f32 && ir::is_wide(from))) return str("w_{}_to_{}($0)", from, to);
  if (ir::is_wide(from) && ir::is_wide(to)) return "$0";
  if (ir::is_wide(from)) return to == DType::boolean ? "any($0 != vec2u())" : "$r($0.x)";
  if (ir::is_wide(to)) return from == DType::i32 ? "w_widen($0)" : "vec2u(u32($0), 0u)";
  return "$r($0)";
}

std::string_view call_form(Fn fn, DType operand) {
  if (ir::is_wide(operand)) return describe(fn).wgsl_wide;
  return operand == DType::f32 ? describe(fn).wgsl_float : describe(fn).wgsl_int;
}

std::string literal_text(DType scalar, std::uint64_t bits) {
  const auto word = static_cast<std::uint32_t>(bits);
  if (ir::is_wide(scalar)) return str("vec2u({}u, {}u)", word, bits >> 32);
  if (scalar == DType::boolean) return word != 0 ? "true" : "false";
  if (scalar == DType::u32) return str("{}u", word);
  if (scalar == DType::i32) {
    return word >> 31 == 0 ? str("{}i", word) : str("i32({})", static_cast<std::int32_t>(word));
  }
  // The shortest digits of the largest float lie above it, and compilers refuse them.
  const auto value = std::bit_cast<float>(word);
  const bool plain = word == 0 || (std::isnormal(value) && std::abs(value) < 1e38F);
  return plain ? str("{}f", value) : str("w_float({:#x}u)", word);
}

class Printer {
 public:
  explicit Printer(const ir::Kernel& kernel) : kernel_(kernel), names_(kernel.instructions.size()) {}

  std::string print() {
    block(kernel_.body, 1);
    std::string text;
    for (std::size_t i = 0; i < kernel_.bindings.size(); ++i) {
      const ir::Binding& binding = kernel_.bindings[i];
      text += str("@group(0) @binding({}) var<storage, {}> t{}: array<{}>;\n", i,
                  binding.tensor == ir::kResult ? "read_write" : "read", i,
                  type_name({binding.scalar, holds_vectors(i) ? 4 : 1}));
    }
    if (!kernel_.uniforms.empty()) {
      text += str("@group(0) @binding({}) var<uniform> sizes: array<vec4<i32>, {}>;\n",
                  kernel_.bindings.size(), ceil_div(std::ssize(kernel_.uniforms), 4));
    }
    for (std::size_t i = 0; i < kernel_.shared.size(); ++i) {
      text += str("var<workgroup> s{}: array<{}, {}>;\n", i, type_name(kernel_.shared[i].type),
                  kernel_.shared[i].length);
    }
    return text + routines_for(body_, wgsl_routines()) +
           str("@compute @workgroup_size({})\n"
               "fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) "
               "{{\n{}}}\n",
               kernel_.threads, body_);
  }

 private:
  // Writing one part of a vector may write all of it, so a result with scalar stores holds scalars.
  bool holds_vectors(std::size_t slot) const {
    const ir::Binding& binding = kernel_.bindings[slot];
    return binding.has_vector_access && (binding.tensor != ir::kResult || !binding.has_scalar_access);
  }

  const std::string& arg(const Instruction& instruction, std::size_t i) const {
    return names_[instruction.args[i].id];
  }

  // Fills in a form, for the whole value or for one lane.
  std::string fill(std::string_view form, const Instruction& instruction, std::string_view lane) const {
    const Type operand = kernel_[instruction.args[0]].type;
    std::string text;
    for (std::size_t at = 0; at < form.size(); ++at) {
      if (form[at] != '$') {
        text += form[at];
      } else if (const char key = form[++at]; key == 'r') {
        text += type_name(instruction.type);
      } else if (key == 't') {
        text +=
            operand.width == 1 || !lane.empty() ? std::string(to_string(operand.scalar)) : type_name(operand);
      } else {
        text += arg(instruction, key - '0') + (lane.empty() ? "" : "." + std::string(lane));
      }
    }
    return text;
  }

  // Routines take scalars.
  std::string apply(std::string_view form, const Instruction& instruction) const {
    if (instruction.type.width == 1 || form.find("w_") == std::string_view::npos) {
      return fill(form, instruction, "");
    }
    const auto one_lane = [&](const char& lane) { return fill(form, instruction, {&lane, 1}); };
    return str("{}({})", type_name(instruction.type), join(kLanes, ", ", one_lane));
  }

  std::string expression(const Instruction& i) const {
    const auto operand = [&] { return kernel_[i.args[0]].type.scalar; };
    switch (i.kind) {
      case Kind::constant: return literal_text(i.type.scalar, i.immediate);
      case Kind::thread_id: return "i32(thread)";
      case Kind::group_id:
        return i.immediate == 0 ? "i32(group.x)" : str("i32(group.y * {}u + group.x)", ir::kGridRow);
      case Kind::uniform: return str("sizes[{}].{}", i.immediate / 4, kLanes[i.immediate % 4]);
      case Kind::call: return apply(call_form(static_cast<Fn>(i.immediate), operand()), i);
      case Kind::intrinsic: return apply(intrinsic_form(static_cast<Intrinsic>(i.immediate)), i);
      case Kind::convert: return apply(conversion_form(operand(), i.type.scalar), i);
      case Kind::select: return apply("select($2, $1, $0)", i);
      case Kind::compose: return apply(i.args.size() == 1 ? "$r($0)" : "$r($0, $1, $2, $3)", i);
      case Kind::load:
        if (i.type.width == 1 && holds_vectors(i.immediate)) {
          return str("t{0}[{1} >> 2u][{1} & 3]", i.immediate, arg(i, 0));
        }
        return str("t{}[{}]", i.immediate, arg(i, 0));
      case Kind::load_shared: return str("s{}[{}]", i.immediate, arg(i, 0));
      default: return arg(i, 0);
    }
  }

  std::string store(const Instruction& i) const {
    if (kernel_[i.args[1]].type.width == 1 || holds_vectors(i.immediate)) {
      return str("t{}[{}] = {};", i.immediate, arg(i, 0), arg(i, 1));
    }
    return join(range(0, 4), " ", [&](std::int64_t lane) {
      return str("t{}[{} * 4 + {}] = {}.{};", i.immediate, arg(i, 0), lane, arg(i, 1), kLanes[lane]);
    });
  }

  void block(const std::vector<Ref>& statements, int depth) {
    const auto line = [&](const std::string& text) { body_ += std::string(depth * 2UL, ' ') + text + '\n'; };
    for (const Ref ref : statements) {
      const Instruction& i = kernel_[ref];
      const auto name = [&] { return names_[ref.id] = str("v{}", next_name_++); };
      switch (i.kind) {
        case Kind::integer: names_[ref.id] = literal_text(i.type.scalar, i.immediate); break;
        case Kind::extract: names_[ref.id] = str("{}.{}", arg(i, 0), kLanes[i.immediate]); break;
        case Kind::variable: line(str("var {} = {};", name(), arg(i, 0))); break;
        case Kind::assign: line(str("{} = {};", arg(i, 0), arg(i, 1))); break;
        case Kind::store: line(store(i)); break;
        case Kind::store_shared: line(str("s{}[{}] = {};", i.immediate, arg(i, 0), arg(i, 1))); break;
        case Kind::barrier: line("workgroupBarrier();"); break;
        case Kind::exit: line("return;"); break;
        case Kind::loop:
        case Kind::branch:
          line(i.kind == Kind::loop ? str("for (var {0} = 0i; {0} < {1}; {0}++) {{", name(), arg(i, 0))
                                    : str("if ({}) {{", arg(i, 0)));
          block(i.body, depth + 1);
          if (!i.otherwise.empty()) line("} else {");
          block(i.otherwise, depth + 1);
          line("}");
          break;
        default: line(str("let {} = {};", name(), expression(i)));
      }
    }
  }

  const ir::Kernel& kernel_;
  std::vector<std::string> names_;
  int next_name_ = 0;
  std::string body_;
};

}  // namespace

std::string print_wgsl(const ir::Kernel& kernel) { return Printer(kernel).print(); }

}  // namespace weft
