// The one exception type that Weft throws.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace weft {

enum class ErrorCode : std::uint8_t {
  invalid_model,  // the file is damaged, or breaks its format's rules
  unsupported,    // the model is valid, but uses something that Weft lacks
  invalid_input,  // an argument does not fit the model
  io,             // a file could not be read or written
  device,         // the device is missing, lost or out of memory
  internal,       // a fault in Weft itself
};

class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace weft
