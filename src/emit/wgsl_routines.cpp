// WGSL promises nothing for NaN, infinity or arguments outside a function's domain, and little accuracy
// near zero. These routines test bits and guard the built-in functions.
#include "emit/routines.h"

namespace weft {
namespace {

constexpr Routine kRoutines[] = {
    // Floats.
    {"w_float", "fn w_float(bits: u32) -> f32 { return bitcast<f32>(bits); }"},
    {"w_nan", "fn w_nan() -> f32 { return w_float(0x7fc00000u); }"},
    {"w_infinity", "fn w_infinity() -> f32 { return w_float(0x7f800000u); }"},
    {"w_magnitude", "fn w_magnitude(x: f32) -> u32 { return bitcast<u32>(x) & 0x7fffffffu; }"},
    {"w_is_nan", "fn w_is_nan(x: f32) -> bool { return w_magnitude(x) > 0x7f800000u; }"},
    {"w_is_finite", "fn w_is_finite(x: f32) -> bool { return w_magnitude(x) < 0x7f800000u; }"},
    {"w_with_sign", R"(fn w_with_sign(x: f32, of_this: f32) -> f32 {
  return w_float(w_magnitude(x) | (bitcast<u32>(of_this) & 0x80000000u));
})"},
    {"w_keep_nan", "fn w_keep_nan(x: f32, result: f32) -> f32 { return select(result, x, w_is_nan(x)); }"},
    {"w_min", "fn w_min(a: f32, b: f32) -> f32 { return w_keep_nan(a, w_keep_nan(b, min(a, b))); }"},
    {"w_max", "fn w_max(a: f32, b: f32) -> f32 { return w_keep_nan(a, w_keep_nan(b, max(a, b))); }"},
    {"w_sqrt", R"(fn w_sqrt(x: f32) -> f32 {
  return select(select(x, sqrt(x), w_is_finite(x)), w_nan(), x < 0.0);
})"},
    {"w_exp", R"(fn w_exp(x: f32) -> f32 {
  return w_keep_nan(x, select(select(exp(x), 0.0, x < -104.0), w_infinity(), x > 88.7228));
})"},
    {"w_expm1", R"(fn w_expm1(x: f32) -> f32 {
  let series = x + x * x * (1.0 / 2 + x * (1.0 / 6 + x * (1.0 / 24 + x * (1.0 / 120 + x * (1.0 / 720)))));
  return select(w_exp(x) - 1.0, series, w_magnitude(x) < 0x3e800000u);
})"},
    // log((1 + s) / (1 - s)), for |s| < 0.2.
    {"w_log_ratio", R"(fn w_log_ratio(s: f32) -> f32 {
  let q = s * s;
  return 2.0 * s * (1.0 + q * (1.0 / 3 + q * (1.0 / 5 + q * (1.0 / 7 + q * (1.0 / 9)))));
})"},
    {"w_log", R"(fn w_log(x: f32) -> f32 {
  if (x < 0.0) { return w_nan(); }
  if (!w_is_finite(x)) { return x; }
  if (x == 0.0) { return -w_infinity(); }
  return select(log(x), w_log_ratio((x - 1.0) / (x + 1.0)), abs(x - 1.0) < 0.3);
})"},
    {"w_log1p", R"(fn w_log1p(x: f32) -> f32 {
  return select(w_log(1.0 + x), w_log_ratio(x / (x + 2.0)), w_magnitude(x) < 0x3e800000u);
})"},
    {"w_sigmoid", R"(fn w_sigmoid(x: f32) -> f32 {
  let e = w_exp(-abs(x));
  return select(1.0, e, x < 0.0) / (1.0 + e);
})"},
    {"w_tanh", R"(fn w_tanh(x: f32) -> f32 {
  let e = w_expm1(-2.0 * abs(x));
  return w_with_sign(e / (e + 2.0), x);
})"},
    // The Maclaurin series near zero, and elsewhere Abramowitz and Stegun's formula 7.1.26.
    {"w_erf", R"(fn w_erf(x: f32) -> f32 {
  let a = min(abs(x), 6.0);
  let q = a * a;
  let near = 1.1283791671 * a * (1.0 - q * (1.0 / 3 - q * (1.0 / 10 - q * (1.0 / 42))));
  let t = 1.0 / (1.0 + 0.3275911 * a);
  let tail = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  return w_keep_nan(x, w_with_sign(select(1.0 - tail * exp(-q), near, a < 0.25), x));
})"},
    // sin(x + quarters * pi / 2). The angle is reduced in integers, by 96 bits of 2 / pi picked for its
    // exponent, since a compiler is free to merge the steps of a reduction in floats.
    {"w_sine", R"(fn w_sine(x: f32, quarters: u32) -> f32 {
  if (!w_is_finite(x)) { return w_nan(); }
  var turn = 0u;
  var r = abs(x);
  if (r > 0.78) {
    var digits = array(0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u);
    let skip = (w_magnitude(x) >> 23u) - 120u;
    let at = skip >> 5u;
    let shift = skip & 31u;
    let upper = (digits[at] << shift) | ((digits[at + 1u] >> 1u) >> (31u - shift));
    let lower = (digits[at + 1u] << shift) | ((digits[at + 2u] >> 1u) >> (31u - shift));
    let place = w_mul64(vec2u(lower, upper), vec2u((w_magnitude(x) & 0x7fffffu) | 0x800000u, 0u));
    turn = (place.y + 0x20000000u) >> 30u;
    r = (f32(i32(place.y - (turn << 30u))) + f32(place.x) * 0x1p-32) * (1.5707963268 * 0x1p-30);
  }
  turn += quarters;
  let q = r * r;
  let sine = r + r * q * (-1.0 / 6 + q * (1.0 / 120 + q * (-1.0 / 5040 + q * (1.0 / 362880))));
  let cosine = 1.0 + q * (-1.0 / 2 + q * (1.0 / 24 + q * (-1.0 / 720 + q * (1.0 / 40320))));
  let value = select(sine, cosine, (turn & 1u) != 0u);
  return select(value, -value, ((turn & 2u) != 0u) != (quarters == 0u && x < 0.0));
})"},
    {"w_pow", R"(fn w_pow(a: f32, b: f32) -> f32 {
  if (w_magnitude(b) == 0u || bitcast<u32>(a) == 0x3f800000u) { return 1.0; }
  if (w_is_nan(a) || w_is_nan(b)) { return w_nan(); }
  let whole = floor(b) == b;
  if (a < 0.0 && !whole && w_is_finite(a)) { return w_nan(); }
  var result = 1.0;
  if (whole && abs(b) <= 64.0) {
    var square = abs(a);
    for (var bit = 0u; bit < 7u; bit++) {
      result = select(result, result * square, ((u32(abs(b)) >> bit) & 1u) != 0u);
      square *= square;
    }
    result = select(result, 1.0 / result, b < 0.0);
  } else if (abs(a) != 1.0) {
    result = w_exp(b * w_log(abs(a)));
  }
  return select(result, w_with_sign(result, a), whole && floor(b * 0.5) * 2.0 != b);
})"},
    // Exact, by long division of the significands.
    {"w_fmod", R"(fn w_fmod(a: f32, b: f32) -> f32 {
  if (!w_is_finite(a) || w_is_nan(b) || w_magnitude(b) < 0x800000u) { return w_nan(); }
  if (w_magnitude(a) < w_magnitude(b)) { return a; }
  let exponent = w_magnitude(b) >> 23u;
  let divisor = (w_magnitude(b) & 0x7fffffu) | 0x800000u;
  var rest = ((w_magnitude(a) & 0x7fffffu) | 0x800000u) % divisor;
  let steps = (w_magnitude(a) >> 23u) - exponent;
  for (var i = 0u; i < steps; i++) { rest = (rest << 1u) % divisor; }
  return w_with_sign(f32(rest) * 0x1p-23 * w_float(exponent << 23u), a);
})"},

    // Half floats, rounding to nearest even.
    {"w_from_f16", R"(fn w_from_f16(bits: u32) -> f32 {
  let m = bits & 0x7fffu;
  let normal = w_float((m << 13u) + select(0x38000000u, 0x70000000u, m >= 0x7c00u));
  return w_with_sign(select(normal, f32(m) * 0x1p-24, m < 0x400u), w_float(bits << 16u));
})"},
    {"w_to_f16", R"(fn w_to_f16(x: f32) -> u32 {
  let m = w_magnitude(x);
  var bits = min((m - 0x38000000u + 0xfffu + ((m >> 13u) & 1u)) >> 13u, 0x7c00u);
  if (m < 0x38800000u) { bits = u32(round(abs(x) * 0x1p24)); }
  return select(bits, 0x7e00u, w_is_nan(x)) | ((bitcast<u32>(x) >> 16u) & 0x8000u);
})"},
    {"w_to_bf16", R"(fn w_to_bf16(x: f32) -> u32 {
  let bits = bitcast<u32>(x);
  return select((bits + 0x7fffu + ((bits >> 16u) & 1u)) >> 16u, 0x7fc0u, w_is_nan(x));
})"},

    // 32-bit integers. Dividing by zero gives zero.
    {"w_floor_quotient", R"(fn w_floor_quotient(a: i32, b: i32) -> i32 {
  let sign = a >> 31u;
  return i32(u32(a ^ sign) / u32(b)) ^ sign;
})"},
    {"w_div_u32", "fn w_div_u32(a: u32, b: u32) -> u32 { return select(a / b, 0u, b == 0u); }"},
    {"w_rem_u32", "fn w_rem_u32(a: u32, b: u32) -> u32 { return select(a % b, 0u, b == 0u); }"},
    {"w_div_i32", R"(fn w_div_i32(a: i32, b: i32) -> i32 {
  let q = w_div_u32(u32(abs(a)), u32(abs(b)));
  return i32(select(q, 0u - q, (a ^ b) < 0));
})"},
    {"w_rem_i32",
     "fn w_rem_i32(a: i32, b: i32) -> i32 { return select(a - w_div_i32(a, b) * b, 0, b == 0); }"},
    {"w_pow_u32", "fn w_pow_u32(a: u32, b: u32) -> u32 { return w_pow_u64(vec2u(a, 0u), vec2u(b, 0u)).x; }"},
    {"w_pow_i32", "fn w_pow_i32(a: i32, b: i32) -> i32 { return i32(w_pow_i64(w_widen(a), w_widen(b)).x); }"},
    {"w_f32_to_i32", R"(fn w_f32_to_i32(x: f32) -> i32 {
  return select(select(i32(max(x, -0x1p31)), 0x7fffffff, x >= 0x1p31), 0, w_is_nan(x));
})"},
    {"w_f32_to_u32", R"(fn w_f32_to_u32(x: f32) -> u32 {
  return select(select(u32(max(x, 0.0)), 0xffffffffu, x >= 0x1p32), 0u, w_is_nan(x));
})"},

    // 64-bit integers, as the low word and the high word.
    {"w_widen", "fn w_widen(a: i32) -> vec2u { return vec2u(u32(a), u32(a >> 31u)); }"},
    {"w_is_negative", "fn w_is_negative(a: vec2u) -> bool { return a.y >= 0x80000000u; }"},
    {"w_saturate", R"(fn w_saturate(a: vec2u) -> i32 {
  return select(i32(0x7fffffffu + u32(w_is_negative(a))), i32(a.x), all(w_widen(i32(a.x)) == a));
})"},
    {"w_add64", R"(fn w_add64(a: vec2u, b: vec2u) -> vec2u {
  let low = a.x + b.x;
  return vec2u(low, a.y + b.y + u32(low < a.x));
})"},
    {"w_neg64", "fn w_neg64(a: vec2u) -> vec2u { return w_add64(~a, vec2u(1u, 0u)); }"},
    {"w_negate_if", "fn w_negate_if(flip: bool, a: vec2u) -> vec2u { return select(a, w_neg64(a), flip); }"},
    {"w_abs_i64", "fn w_abs_i64(a: vec2u) -> vec2u { return w_negate_if(w_is_negative(a), a); }"},
    {"w_abs_u64", "fn w_abs_u64(a: vec2u) -> vec2u { return a; }"},
    {"w_less_u64",
     "fn w_less_u64(a: vec2u, b: vec2u) -> bool { return select(a.y < b.y, a.x < b.x, a.y == b.y); }"},
    {"w_less_i64", R"(fn w_less_i64(a: vec2u, b: vec2u) -> bool {
  return select(i32(a.y) < i32(b.y), a.x < b.x, a.y == b.y);
})"},
    {"w_mul64", R"(fn w_mul64(a: vec2u, b: vec2u) -> vec2u {
  let p = vec2u(a.x & 0xffffu, a.x >> 16u);
  let q = vec2u(b.x & 0xffffu, b.x >> 16u);
  let first = p.y * q.x + ((p.x * q.x) >> 16u);
  let second = p.x * q.y + (first & 0xffffu);
  return vec2u(a.x * b.x, p.y * q.y + (first >> 16u) + (second >> 16u) + a.x * b.y + a.y * b.x);
})"},
    // The quotient, then the remainder.
    {"w_divide_u64", R"(fn w_divide_u64(a: vec2u, b: vec2u) -> vec4u {
  if ((a.y | b.y) == 0u || all(b == vec2u())) { return vec4u(w_div_u32(a.x, b.x), 0u, w_rem_u32(a.x, b.x), 0u); }
  var quotient = a;
  var rest = vec2u();
  for (var i = 0; i < 64; i++) {
    let carry = w_is_negative(rest);
    rest = w_add64(rest, rest) | vec2u(quotient.y >> 31u, 0u);
    quotient = w_add64(quotient, quotient);
    if (carry || !w_less_u64(rest, b)) {
      rest = w_add64(rest, w_neg64(b));
      quotient.x |= 1u;
    }
  }
  return vec4u(quotient, rest);
})"},
    {"w_divide_i64", R"(fn w_divide_i64(a: vec2u, b: vec2u) -> vec4u {
  let both = w_divide_u64(w_abs_i64(a), w_abs_i64(b));
  return vec4u(w_negate_if(w_is_negative(a ^ b), both.xy), w_negate_if(w_is_negative(a), both.zw));
})"},
    {"w_pow_u64", R"(fn w_pow_u64(a: vec2u, b: vec2u) -> vec2u {
  var result = vec2u(1u, 0u);
  var square = a;
  for (var i = 0u; i < 64u; i++) {
    if (((select(b.x, b.y, i >= 32u) >> (i & 31u)) & 1u) != 0u) { result = w_mul64(result, square); }
    square = w_mul64(square, square);
  }
  return result;
})"},
    {"w_pow_i64", R"(fn w_pow_i64(a: vec2u, b: vec2u) -> vec2u {
  return select(w_pow_u64(a, b), vec2u(), w_is_negative(b) && any(w_abs_i64(a) != vec2u(1u, 0u)));
})"},
    {"w_u64_to_f32", "fn w_u64_to_f32(a: vec2u) -> f32 { return f32(a.y) * 0x1p32 + f32(a.x); }"},
    {"w_i64_to_f32", R"(fn w_i64_to_f32(a: vec2u) -> f32 {
  return w_u64_to_f32(w_abs_i64(a)) * select(1.0, -1.0, w_is_negative(a));
})"},
    {"w_f32_to_u64", R"(fn w_f32_to_u64(x: f32) -> vec2u {
  let high = floor(max(x, 0.0) * 0x1p-32);
  return select(vec2u(w_f32_to_u32(x - high * 0x1p32), w_f32_to_u32(high)), vec2u(0xffffffffu), x >= 0x1p64);
})"},
    {"w_f32_to_i64", R"(fn w_f32_to_i64(x: f32) -> vec2u {
  let limit = select(vec2u(0xffffffffu, 0x7fffffffu), vec2u(0u, 0x80000000u), x < 0.0);
  return select(w_negate_if(x < 0.0, w_f32_to_u64(abs(x))), limit, abs(x) >= 0x1p63);
})"},
};

}  // namespace

std::span<const Routine> wgsl_routines() { return kRoutines; }

}  // namespace weft
