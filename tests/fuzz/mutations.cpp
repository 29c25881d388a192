#include "mutations.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstring>
#include <random>
#include <string>
#include <vector>

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

namespace weft::fuzz {
namespace {

using Random = std::mt19937;

// Mostly small. The others lie around the powers of two at which arithmetic overflows.
std::int64_t awkward_number(Random& random) {
  if (random() % 3 != 0) return static_cast<std::int64_t>(random() % 12) - 3;
  constexpr std::array kPowers{4, 7, 8, 12, 16, 20, 24, 28, 30, 31, 32, 40, 61, 62, 63};
  const std::uint64_t power = (std::uint64_t{1} << kPowers[random() % kPowers.size()]) - random() % 2;
  return static_cast<std::int64_t>(random() % 4 == 0 ? 0 - power : power);
}

template <class Change>
std::size_t mutate_with(const Mutant& mutant, Change change) {
  Random random(mutant.seed);
  std::string file(mutant.room.begin(), mutant.room.begin() + static_cast<std::ptrdiff_t>(mutant.size));
  const bool is_changed = random() % 5 != 0 && change(file, random) && file.size() <= mutant.room.size();
  if (!is_changed) return LLVMFuzzerMutate(mutant.room.data(), mutant.size, mutant.room.size());
  std::ranges::copy(file, mutant.room.begin());
  return file.size();
}

bool overwrite_word(std::string& bytes, Random& random) {
  const std::size_t width = std::array{1, 4, 4, 4, 8}[random() % 5];
  if (bytes.size() < width) return false;
  const std::int64_t number = awkward_number(random);
  std::memcpy(&bytes[random() % (bytes.size() / width) * width], &number, width);
  return true;
}

bool take_varint(std::string_view& rest, std::uint64_t& value) {
  value = 0;
  for (int shift = 0; shift < 64 && !rest.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(rest[0]);
    rest.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return true;
  }
  return false;
}

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

struct Field {
  std::uint64_t key = 0;
  std::uint64_t number = 0;
  std::string bytes;

  bool is_number() const { return key % 8 == 0; }
  bool is_counted() const { return key % 8 == 2; }
  std::string written() const {
    return varint(key) + (is_number() ? varint(number) : is_counted() ? varint(bytes.size()) + bytes : bytes);
  }
};

// None if the bytes are no message.
std::vector<Field> fields_of(std::string_view rest) {
  std::vector<Field> fields;
  while (!rest.empty()) {
    Field& field = fields.emplace_back();
    if (!take_varint(rest, field.key)) return {};
    field.number = field.key % 8 == 1 ? 8 : 4;
    if ((field.is_number() || field.is_counted()) && !take_varint(rest, field.number)) return {};
    if (field.is_number()) continue;
    if (field.number > rest.size()) return {};
    field.bytes = rest.substr(0, field.number);
    rest.remove_prefix(field.number);
  }
  return fields;
}

bool change_field(std::string& message, Random& random) {
  std::vector<Field> fields = fields_of(message);
  if (fields.empty()) return false;
  const auto any = [&] { return fields.begin() + static_cast<std::ptrdiff_t>(random() % fields.size()); };
  // The larger of two, which leads to the graph more often than to the producer's name.
  const auto chosen =
      std::max({any(), any()}, [](auto a, auto b) { return a->bytes.size() < b->bytes.size(); });
  const Field other = *any();
  const auto choice = random() % 24;
  if (choice == 0) {
    fields.erase(chosen);
  } else if (choice == 1) {
    fields.insert(chosen, other);
  } else if (chosen->is_number()) {
    chosen->number = awkward_number(random);
  } else if (choice < 12 && chosen->bytes.size() < 8 && chosen->key == other.key) {
    chosen->bytes = other.bytes;
  } else if (!(chosen->is_counted() && change_field(chosen->bytes, random)) &&
             !overwrite_word(chosen->bytes, random)) {
    return false;
  }
  message.clear();
  for (const Field& field : fields) message += field.written();
  return true;
}

bool is_digit(char c) { return std::isdigit(static_cast<unsigned char>(c)) != 0; }

// Numbers, names and single marks, which joined are the text.
std::vector<std::string> tokens_of(const std::string& text) {
  const auto is_letter = [](char c) { return std::isalpha(static_cast<unsigned char>(c)) != 0 || c == '_'; };
  std::vector<std::string> tokens;
  for (const char c : text) {
    const std::string last = tokens.empty() ? " " : tokens.back();
    const bool in_name = (is_letter(last[0]) || last[0] == '%') && last != "x";
    if (!(in_name ? is_letter(c) || is_digit(c) : is_digit(last[0]) && is_digit(c))) tokens.emplace_back();
    tokens.back() += c;
  }
  return tokens;
}

bool change_token(std::string& text, Random& random) {
  std::vector<std::string> tokens = tokens_of(text);
  const auto kind_of = [](const std::string& token) {
    return is_digit(token[0]) ? 0 : token[0] == '%' ? 1 : token.size() > 1 ? 2 : 3;
  };
  const int kind = std::array{0, 0, 0, 1, 2}[random() % 5];
  std::vector<std::string*> alike;
  for (std::string& token : tokens) {
    if (kind_of(token) == kind) alike.push_back(&token);
  }
  if (alike.empty()) return false;
  std::string& chosen = *alike[random() % alike.size()];
  const std::string old = chosen;
  chosen = kind == 0 ? std::to_string(awkward_number(random)) : *alike[random() % alike.size()];
  if (kind == 0 && random() % 8 == 0) chosen = random() % 2 == 0 ? old + ", " + chosen : "";
  if (random() % 3 == 0) std::ranges::replace(tokens, old, std::string(chosen));
  text.clear();
  for (const std::string& token : tokens) text += token;
  return true;
}

}  // namespace

std::size_t mutate_fields(const Mutant& mutant) { return mutate_with(mutant, change_field); }
std::size_t mutate_words(const Mutant& mutant) { return mutate_with(mutant, overwrite_word); }
std::size_t mutate_tokens(const Mutant& mutant) { return mutate_with(mutant, change_token); }

}  // namespace weft::fuzz
