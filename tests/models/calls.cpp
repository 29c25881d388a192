// Loads and calls one model after another, for long_lived.py. Every field in either direction ends with a
// NUL. A request is a device, a precision, a model, a function, the number of calls and a file of .npy arrays
// for each. The results go to FILE.out. The reply is an error's text, or is empty.
#include <fstream>
#include <iostream>

#include "hosts/cli/npy.h"
#include "hosts/native/files.h"
#include "weft/weft.h"

namespace weft {
namespace {

std::string next_field() {
  std::string field;
  std::getline(std::cin, field, '\0');
  return field;
}

std::string answer_request() {
  try {
    const Device device = next_field() == "cpu" ? Device::cpu : Device::webgpu;
    const Precision precision = next_field() == "f16" ? Precision::f16 : Precision::f32;
    const std::string path = next_field();
    const std::string function = next_field();
    std::vector<std::string> calls(std::stoul(next_field()));
    std::ranges::generate(calls, next_field);
    Model model = Model::load(path, {.device = device, .function = function, .precision = precision});
    for (const std::string& call : calls) {
      const SourcePtr file = open_file(call);
      std::ofstream out(call + ".out", std::ios::binary);
      for (const Tensor& result : model.run(file->size() > 0 ? read_npy(*file) : std::vector<Tensor>())) {
        out << npy_bytes(result);
      }
    }
    return "";
  } catch (const Error& error) {
    return std::string(to_string(error.code())) + ": " + error.what();
  } catch (const std::exception& error) {
    return std::string("uncaught: ") + error.what();
  }
}

}  // namespace
}  // namespace weft

int main() {
  while (std::cin.peek() != EOF) std::cout << weft::answer_request() << '\0' << std::flush;
}
