// What the module asks of web/src/bridge/port.ts while it answers a request.
#pragma once

#include <cstddef>

#define WEFT_HOST(name) extern "C" __attribute__((import_module("host"), import_name(#name))) auto host_##name

WEFT_HOST(read_attachment)(int position, void* out, std::size_t size)->void;
// Only bytes that are at hand may be read.
WEFT_HOST(has_bytes)(int source, double start, double end)->bool;
WEFT_HOST(read_source)(int source, double offset, void* out, std::size_t size)->void;
WEFT_HOST(write_file)(const void* bytes, std::size_t size)->void;
// A plan that is under way will most likely have this shader.
WEFT_HOST(offer_shader)(const char* text, std::size_t size)->void;
WEFT_HOST(should_pause)()->bool;
// `yield` may follow only if this says so. It suspends the module for a task, and gives false if the session
// has been closed meanwhile.
WEFT_HOST(should_yield)()->bool;
WEFT_HOST(yield)()->bool;
