// Answers the requests that take a model from its file to a device.
#include "backends/cpu/backend.h"
#include "backends/gpu/webgl2/backend.h"
#include "backends/gpu/webgpu/backend.h"
#include "formats/pixels/pixels.h"
#include "hosts/wasm/host_machine.h"
#include "hosts/wasm/host_source.h"
#include "hosts/wasm/imports.h"
#include "hosts/wasm/session.h"
#include "runtime/small.h"

#if WEFT_HAS_IMPORTERS
#include "formats/language/f16_caches.h"
#include "formats/language/sampler.h"
#include "formats/open_model.h"
#endif

namespace weft::wire {

namespace {

std::unique_ptr<ModelFile> open_file([[maybe_unused]] const Session& session, const SourcePtr& source) {
#if WEFT_HAS_IMPORTERS
  return open_model(source, [&session](const std::string& name) {
    const auto found = session.folder.find(name);
    if (found == session.folder.end()) throw AwaitsFile{name};
    return found->second;
  });
#else
  if (is_weft(source->text(0, 8))) return open_weft(source);
  invalid(
      "{} is not a .weft file, which is all that weft/runtime loads. Compile it with `weft compile`, or "
      "import from 'weft'.",
      source->name());
#endif
}

Parameter parameter_of(const Declaration& declared) {
  Parameter parameter{declared.name, declared.dtype};
  if (!declared.shape) return parameter;
  std::vector<Axis>& axes = parameter.axes.emplace();
  for (const DeclaredDim& dim : *declared.shape) axes.push_back({dim.name, dim.size});
  return parameter;
}

Signature signature_of(const Function& function) {
  Signature signature{function.name};
  for (const Declaration& input : function.inputs) signature.inputs.push_back(parameter_of(input));
  for (const Declaration& output : function.outputs) signature.outputs.push_back(parameter_of(output));
  auto own = function.variables.begin();
  for (const auto [input, output] : own_variables(function)) {
    signature.variables.push_back({parameter_of((own++)->declaration), {input, output}});
  }
  return signature;
}

bool is_small(Module& module) {
  for (std::size_t function = 0; function < module.size(); ++function) {
    if (module.can_import(function) && !is_too_small_for_a_gpu(module.program(function))) return false;
  }
  return true;
}

GpuBackend backend_of(const Aim& request) {
  const auto* const gpu = std::get_if<WebGpu>(&request.device);
  Target target = gpu != nullptr ? webgpu_target(gpu->vendor, gpu->storage_buffers, gpu->binding_bytes)
                                 : webgl2_target(std::get<WebGl2>(request.device).texture_size);
  if (request.retiles) target.retiling = *request.retiles ? Retiling::always : Retiling::never;
  target.has_short_reductions = request.has_short_reductions.value_or(false);
  if (gpu == nullptr) return webgl2_backend(target);
  target.shared_bytes = gpu->workgroup_bytes;
  if (gpu->workgroup_threads < target.threads) target.threads /= 2;
  if (const std::optional<F16Support>& f16 = request.f16) {
    target.rounds_quantised = request.is_for_quantised.value_or(false);
    target.f16 = !target.rounds_quantised;
    if (f16->matrix > 0) use_matrices(target, f16->matrix, f16->subgroup);
  }
  GpuBackend backend = webgpu_backend(target);
  backend.on_shader = [](const Shader& shader) {
    const std::string text = shader.text();
    host_offer_shader(text.data(), text.size());
  };
  return backend;
}

}  // namespace

Opened answer(Session& session, const Open& request) {
  if (const auto* reader = std::get_if<ImageReader>(&request.model)) {
    session.file =
        pixels_to_tensor({reader->shape, reader->channels_first}, reader->dtype, reader->premultiplies);
  } else if (const auto* writer = std::get_if<ImageWriter>(&request.model)) {
    session.file =
        tensor_to_pixels({writer->shape, writer->channels_first}, writer->dtype, writer->premultiplied);
#if WEFT_HAS_IMPORTERS
  } else if (const auto* sampler = std::get_if<Sampler>(&request.model)) {
    session.file = language::open_sampler(
        {sampler->vocabulary, sampler->draws, sampler->top, sampler->renormalises, sampler->adjusts});
#endif
  } else {
    const SourcePtr source =
        session.sources.emplace_back(std::make_shared<HostSource>(std::get<File>(request.model)));
    session.file = open_file(session, source);
    session.file->bytes += source->size();
  }
  Opened reply;
  for (const auto& [path, source] : session.file->external_files) reply.external_paths.push_back(path);
  return reply;
}

Done answer(Session& session, const Attach& request) {
  session.folder[request.name] =
      request.file ? session.sources.emplace_back(std::make_shared<HostSource>(*request.file)) : nullptr;
  return {};
}

// There is nothing to check once `Describe` has refused the dims.
Done answer(Session& session, const Check& request) {
  if (session.module) session.module->check_bytes(request.arrived);
  if (session.file) session.file->check_bytes(request.arrived);
  return {};
}

Described answer(Session& session, const Describe& request) {
  if (!session.module) {
#if WEFT_HAS_IMPORTERS
    if (request.has_f16_caches && language::is_language_model(*session.file)) {
      language::store_caches_as_f16(session.file);
    }
#endif
    for (const File& file : request.external_files) {
      session.file->external_files[file.name] =
          session.sources.emplace_back(std::make_shared<HostSource>(file));
    }
    std::map<std::string, std::int64_t> dims;
    for (const Axis& dim : request.dims) dims[dim.name] = dim.size;
    session.module = std::make_unique<Module>(std::move(session.file), dims);
  }
  Module& module = *session.module;
  module.check();
  Described reply{.is_small = request.asks_if_small && is_small(module)};
  for (std::size_t i = 0; i < module.size(); ++i) {
    reply.functions.push_back(signature_of(module.signature(i)));
    for (std::size_t input = 0; input < module.signature(i).inputs.size(); ++input) {
      reply.is_resizable = reply.is_resizable || module.is_resizable(i, input);
    }
  }
  for (const auto& [name, open] : module.documents()) reply.documents.push_back(name);
  return reply;
}

Document answer(Session& session, const ReadDocument& request) {
  const Documents& documents = session.module->documents();
  const auto found = documents.find(request.name);
  const SourcePtr source = found != documents.end() ? found->second() : nullptr;
  if (!source) return {};
  if (source->size() > limits::kDocumentBytes) {
    unsupported("{} has more than {} bytes.", source->name(), limits::kDocumentBytes);
  }
  Tensor bytes(DType::u8, {source->size()});
  source->read(0, bytes.bytes());
  return {Bytes{bytes}};
}

Done answer(Session& session, const Aim& request) {
  if (const auto* machine = std::get_if<Cpu>(&request.device)) {
    // Beside a GPU, the CPU runs only the bodies of loops.
    if (!session.compiler) session.module->use(cpu::backend().supports);
    if (session.cpu) return {};
    session.cpu = cpu::open_on_host(machine->lanes, machine->rows, machine->vectors, machine->byte_dot,
                                    machine->threads);
  } else {
    session.compiler = std::make_unique<GpuCompiler>(backend_of(request));
    session.module->use(session.compiler->backend().supports);
  }
  return {};
}

}  // namespace weft::wire
