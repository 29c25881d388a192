// Prints a kernel's statements in the dialect that both shader languages are made from.
#pragma once

#include <string>
#include <vector>

#include "backends/gpu/ir/ir.h"

namespace weft {

inline constexpr std::string_view kLanes = "xyzw";

std::string type_name(ir::Type type);

class Printer {
 public:
  explicit Printer(const ir::Kernel& kernel) : kernel(kernel) {}
  Printer(const Printer&) = delete;
  Printer& operator=(const Printer&) = delete;
  virtual ~Printer() = default;

 protected:
  // What the languages spell differently: a thread's place, and loads, stores and barriers.
  virtual std::string own_form(const ir::Instruction& instruction) const = 0;
  // A u32 that is always 0, which no compiler can know.
  virtual std::string_view hidden_zero() const = 0;
  virtual bool infers_types() const = 0;

  std::string body();
  const std::string& arg(const ir::Instruction& instruction, std::size_t i) const {
    return names_[instruction.args[i].id];
  }

  const ir::Kernel& kernel;

 private:
  std::string fill(std::string_view form, const ir::Instruction& instruction, std::string_view lane) const;
  std::string apply(std::string_view form, const ir::Instruction& instruction) const;
  std::string expression(const ir::Instruction& instruction) const;
  void count_uses(const std::vector<ir::Ref>& statements);
  bool may_inline(ir::Ref ref, const std::vector<ir::Ref>& statements) const;
  void block(const std::vector<ir::Ref>& statements, int depth);
  void line(const std::string& text, int depth);
  void declare(ir::Ref ref, const std::string& value, int depth);

  // A value with one use is written there, as a browser takes far longer over a statement than an operator.
  struct Inlined {
    ir::Ref ref;
    std::string text;
    bool reads_variable;
  };
  // Puts the values that wait for this text in it, or else declares them. True if one reads a variable.
  bool take_inlined(std::string& text, std::vector<Inlined>& waiting, int depth);

  struct Uses {
    int count = 0;
    const std::vector<ir::Ref>* block = nullptr;  // of the last
  };

  std::vector<Uses> uses_;
  std::vector<std::string> names_;
  int next_name_ = 0;
  std::string text_;
};

}  // namespace weft
