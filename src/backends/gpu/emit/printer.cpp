#include "backends/gpu/emit/printer.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <cmath>

#include "base/math.h"

namespace weft {
namespace {

using ir::Instruction;
using ir::Intrinsic;
using ir::Kind;
using ir::Ref;
using ir::Type;

// Forms are written as in graph/scalar_functions.def; $r is the result's type.
std::string_view intrinsic_form(Intrinsic which) {
  switch (which) {
    case Intrinsic::fma: return "fma($0, $1, $2)";
    case Intrinsic::kept: return "w_kept($0, $z)";
    case Intrinsic::max_number: return "max($0, $1)";
    case Intrinsic::quotient: return "i32(u32($0) / u32($1))";
    case Intrinsic::remainder: return "i32(u32($0) % u32($1))";
    case Intrinsic::floor_quotient: return "w_floor_quotient($0, $1)";
    case Intrinsic::in_range: return "u32($0) < u32($1)";
    case Intrinsic::shift_left: return "$0 << $1";
    case Intrinsic::shift_right: return "$0 >> $1";
    case Intrinsic::bitcast: return "w_float($0)";
    case Intrinsic::float_bits: return "w_bits($0)";
    case Intrinsic::join_words: return "vec2u($0, $1)";
    case Intrinsic::high_word: return "$0.y";
    case Intrinsic::saturate: return "w_saturate($0)";
    case Intrinsic::from_f16_bits: return "w_from_f16($0)";
    case Intrinsic::to_f16_bits: return "w_to_f16($0)";
    case Intrinsic::to_bf16_bits: break;
  }
  return "w_to_bf16($0)";
}

std::string conversion_form(DType from, DType to) {
  if (from == DType::f16 || to == DType::f16) return "$r($0)";
  if (from == DType::f32 && to == DType::boolean) return "w_magnitude($0) != 0u";
  if (from == DType::f32 || (to == DType::f32 && ir::is_wide(from))) return str("w_{}_to_{}($0)", from, to);
  if (ir::is_wide(from) && ir::is_wide(to)) return "$0";
  if (ir::is_wide(from)) return to == DType::boolean ? "($0.x | $0.y) != 0u" : "$r($0.x)";
  if (ir::is_wide(to)) return from == DType::i32 ? "w_widen($0)" : "vec2u(u32($0), 0u)";
  return "$r($0)";
}

std::string_view call_form(Fn fn, DType operand) {
  if (operand == DType::boolean) return fn == Fn::bit_and ? "$0 && $1" : "$0 || $1";
  if (ir::is_wide(operand)) return describe(fn).shader_wide;
  return operand == DType::f32 ? describe(fn).shader_float : describe(fn).shader_int;
}

bool is_zero(const ir::Kernel& kernel, Ref value) {
  const Instruction& made = kernel[value];
  if (made.kind == Kind::compose && made.args.size() == 1) return is_zero(kernel, made.args[0]);
  return made.kind == Kind::constant && (made.immediate & 0x7fffffff) == 0;
}

// Compilers take NaN and infinity for impossible, and would fold a float's meeting with itself or with zero.
std::string_view float_call_form(const ir::Kernel& kernel, const Instruction& call) {
  const auto fn = static_cast<Fn>(call.immediate);
  const bool divides = fn == Fn::div || fn == Fn::exact_div;
  const Ref a = call.args.front();
  const Ref b = call.args.back();
  if (a == b && (fn == Fn::equal || fn == Fn::at_most)) return "!w_is_nan($0)";
  if (a == b && fn == Fn::sub) return "select(w_nan(), 0.0, w_is_finite($0))";
  if (a == b && divides) return "select(w_nan(), 1.0, w_is_finite($0) && w_magnitude($0) != 0u)";
  if (fn == Fn::mul && (is_zero(kernel, a) || is_zero(kernel, b))) {
    return "w_signed(0u, w_is_finite($0) && w_is_finite($1), $0, $1)";
  }
  if (divides && is_zero(kernel, a)) return "w_signed(0u, w_is_nonzero($1), $0, $1)";
  if (divides && is_zero(kernel, b)) return "w_signed(0x7f800000u, w_is_nonzero($0), $0, $1)";
  return call_form(fn, DType::f32);
}

std::string literal_text(DType scalar, std::uint64_t bits) {
  const auto word = static_cast<std::uint32_t>(bits);
  if (ir::is_wide(scalar)) return str("vec2u({}u, {}u)", word, bits >> 32);
  if (scalar == DType::boolean) return word != 0 ? "true" : "false";
  if (scalar == DType::u32) return str("{}u", word);
  if (scalar == DType::i32) {
    return word >> 31 == 0 ? str("{}", word) : str("i32({})", static_cast<std::int32_t>(word));
  }
  // The shortest digits of the largest float lie above it, and compilers refuse them.
  const auto value = std::bit_cast<float>(word);
  const bool plain = word == 0 || (std::isnormal(value) && std::abs(value) < 1e38F);
  if (!plain) return str("w_float({:#x}u)", word);
  const std::string digits = str("{}", value);
  return digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
}

// Of a value's name, which no other word ends in.
std::size_t find_word(const std::string& text, const std::string& name, std::size_t from) {
  std::size_t at = text.find(name, from);
  while (at != std::string::npos && std::isdigit(text[at + name.size()]) != 0) at = text.find(name, at + 1);
  return at;
}

// For a value that replaces `length` letters of a text. A whole argument needs none, and nor does a call.
bool needs_brackets(std::string_view value, std::string_view text, std::size_t at, std::size_t length) {
  const std::string_view before = text.substr(0, at);
  const bool opens =
      before.ends_with('(') || before.ends_with('[') || before.ends_with(", ") || before.ends_with(" = ");
  if (opens && text.find_first_of(")],;", at + length) == at + length) return false;
  int open = 0;
  return value.starts_with('-') || std::ranges::any_of(value, [&](char c) {
           open += c == '(' ? 1 : c == ')' ? -1 : 0;
           return open == 0 && (c == ' ' || c == '~');
         });
}

}  // namespace

std::string type_name(Type type) {
  if (ir::is_wide(type.scalar)) return "vec2u";
  if (type.matrix != ir::Matrix::none) {
    constexpr std::array kUses{"", "left", "right", "result"};
    return str("subgroup_matrix_{0}<{1}, {2}, {2}>", kUses.at(static_cast<std::size_t>(type.matrix)),
               type.scalar, type.width);
  }
  if (type.width == 1) return std::string(to_string(type.scalar));
  return type.scalar == DType::f32 ? "vec4f" : str("vec4<{}>", type.scalar);
}

std::string Printer::body() {
  names_.assign(kernel.instructions.size(), {});
  uses_.assign(kernel.instructions.size(), {});
  count_uses(kernel.body);
  block(kernel.body, 1);
  return std::move(text_);
}

// Fills in a form, for the whole value or for one lane.
std::string Printer::fill(std::string_view form, const Instruction& instruction,
                          std::string_view lane) const {
  const Type operand = kernel[instruction.args[0]].type;
  const auto whole_or_lane = [&](Type type) {
    return type.width == 1 || !lane.empty() ? std::string(to_string(type.scalar)) : type_name(type);
  };
  std::string text;
  for (std::size_t at = 0; at < form.size(); ++at) {
    if (form[at] != '$') {
      text += form[at];
    } else if (const char key = form[++at]; key == 'r' || key == 't') {
      text += whole_or_lane(key == 'r' ? instruction.type : operand);
    } else if (key == 'z') {
      text += hidden_zero();
    } else {
      text += arg(instruction, key - '0') + (lane.empty() ? "" : "." + std::string(lane));
    }
  }
  return text;
}

// Routines take scalars, and so do the dialect's comparisons, conditions and logic.
std::string Printer::apply(std::string_view form, const Instruction& instruction) const {
  const bool on_booleans = instruction.type.scalar == DType::boolean ||
                           kernel[instruction.args[0]].type == Type{DType::boolean, 4};
  if (instruction.type.width == 1 || (!on_booleans && form.find("w_") == std::string_view::npos)) {
    return fill(form, instruction, "");
  }
  const auto one_lane = [&](const char& lane) { return fill(form, instruction, {&lane, 1}); };
  return str("{}({})", type_name(instruction.type), join(kLanes, ", ", one_lane));
}

std::string Printer::expression(const Instruction& i) const {
  const auto operand = [&] { return kernel[i.args[0]].type.scalar; };
  switch (i.kind) {
    case Kind::constant:
      // A compiler that takes infinities and NaN for impossible would drop whatever gives one.
      if (i.type.scalar == DType::f32 && (i.immediate & 0x7f800000) == 0x7f800000) {
        return str("w_float({:#x}u ^ {})", static_cast<std::uint32_t>(i.immediate), hidden_zero());
      }
      return literal_text(i.type.scalar, i.immediate);
    case Kind::uniform: return str("sizes[{}].{}", i.immediate / 4, kLanes[i.immediate % 4]);
    case Kind::call:
      return apply(operand() == DType::f32 ? float_call_form(kernel, i)
                                           : call_form(static_cast<Fn>(i.immediate), operand()),
                   i);
    case Kind::intrinsic: return apply(intrinsic_form(static_cast<Intrinsic>(i.immediate)), i);
    case Kind::convert: return apply(conversion_form(operand(), i.type.scalar), i);
    case Kind::select: {
      const bool shares_condition = kernel[i.args[0]].type.width == 1;
      return shares_condition ? fill("select($2, $1, $0)", i, "") : apply("select($2, $1, $0)", i);
    }
    case Kind::compose: return fill(i.args.size() == 1 ? "$r($0)" : "$r($0, $1, $2, $3)", i, "");
    case Kind::read: return arg(i, 0);
    default: return own_form(i);
  }
}

void Printer::count_uses(const std::vector<Ref>& statements) {
  for (const Ref ref : statements) {
    const Instruction& i = kernel[ref];
    // A lane is written wherever it is used, and a loop's count is worked out in each iteration.
    const int mentions = i.kind == Kind::extract || i.kind == Kind::loop ? 2 : 1;
    for (const Ref operand : i.args) uses_[operand.id] = {uses_[operand.id].count + mentions, &statements};
    count_uses(i.body);
    count_uses(i.otherwise);
  }
}

// Loads keep their order. Logic would become branches, and what is made of integers alone a constant.
bool Printer::may_inline(Ref ref, const std::vector<Ref>& statements) const {
  const Instruction& i = kernel[ref];
  return uses_[ref.id].count == 1 && uses_[ref.id].block == &statements && i.type.scalar != DType::boolean &&
         contains(std::array{Kind::call, Kind::intrinsic, Kind::convert, Kind::compose, Kind::read},
                  i.kind) &&
         std::ranges::any_of(i.args, [&](Ref operand) { return kernel[operand].kind != Kind::integer; });
}

void Printer::line(const std::string& text, int depth) {
  text_.append(depth * 2UL, ' ').append(text).push_back('\n');
}

void Printer::declare(Ref ref, const std::string& value, int depth) {
  const Instruction& i = kernel[ref];
  const bool has_type = !infers_types() || i.kind == Kind::constant;
  line("let " + names_[ref.id] + (has_type ? ": " + type_name(i.type) : "") + " = " + value + ";", depth);
}

bool Printer::take_inlined(std::string& text, std::vector<Inlined>& waiting, int depth) {
  bool reads_variable = false;
  std::erase_if(waiting, [&](const Inlined& each) {
    const std::string& name = names_[each.ref.id];
    const std::size_t at = find_word(text, name, 0);
    if (at == std::string::npos) return false;
    if (find_word(text, name, at + 1) != std::string::npos) {
      declare(each.ref, each.text, depth);
    } else {
      text.replace(at, name.size(),
                   needs_brackets(each.text, text, at, name.size()) ? "(" + each.text + ")" : each.text);
      reads_variable = reads_variable || each.reads_variable;
    }
    return true;
  });
  return reads_variable;
}

void Printer::block(const std::vector<Ref>& statements, int depth) {
  constexpr std::size_t kLongestInlined = 100;
  std::vector<Inlined> waiting;
  for (const Ref ref : statements) {
    const Instruction& i = kernel[ref];
    const auto name = [&] { return names_[ref.id] = "v" + std::to_string(next_name_++); };
    const auto statement = [&](std::string text) {
      take_inlined(text, waiting, depth);
      // It may change a variable.
      std::erase_if(waiting, [&](const Inlined& each) {
        if (each.reads_variable) declare(each.ref, each.text, depth);
        return each.reads_variable;
      });
      line(text, depth);
    };
    switch (i.kind) {
      case Kind::integer: names_[ref.id] = literal_text(i.type.scalar, i.immediate); break;
      case Kind::extract: names_[ref.id] = arg(i, 0) + '.' + kLanes[i.immediate]; break;
      case Kind::variable:
        statement(str("var {}: {} = {};", name(), type_name(i.type),
                      i.args.empty() ? type_name(i.type) + "()" : arg(i, 0)));
        break;
      case Kind::assign: statement(arg(i, 0) + " = " + arg(i, 1) + ";"); break;
      case Kind::store:
      case Kind::atomic_max:
      case Kind::store_texel:
      case Kind::store_shared:
      case Kind::store_matrix:
      case Kind::add_matrix_product:
      case Kind::barrier: statement(own_form(i)); break;
      case Kind::exit: line("return;", depth); break;
      case Kind::loop:
      case Kind::branch:
        statement(i.kind == Kind::loop ? str("for (var {0}: i32 = 0; {0} < {1}; {0}++) {{", name(), arg(i, 0))
                                       : str("if ({}) {{", arg(i, 0)));
        block(i.body, depth + 1);
        if (!i.otherwise.empty()) line("} else {", depth);
        block(i.otherwise, depth + 1);
        line("}", depth);
        break;
      default:
        std::string text = expression(i);
        const bool reads_variable = take_inlined(text, waiting, depth) || i.kind == Kind::read;
        name();
        if (text.size() <= kLongestInlined && may_inline(ref, statements)) {
          waiting.push_back({ref, std::move(text), reads_variable});
        } else {
          declare(ref, text, depth);
        }
    }
  }
}

}  // namespace weft
