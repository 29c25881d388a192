// All that JavaScript and the compiler say to each other. It is plain data, so it could cross to a Worker.
//
// This is the one declaration for both languages: messages.ts derives the types and the codec from it, and
// web/scripts/generate-messages.js the C++. To add a message, declare it and its reply, pair them in `replies`, and
// define its `answer` in src/hosts/wasm. Node runs this file as it is, so it imports nothing.
//
// A type is a name of this file, or bool, int, long, double, string or bytes. `T[]` is a list, and `T?` may be absent.

/** The C++ build checks these against its own. */
export const enums = {
  DType: ['f16', 'bf16', 'f32', 'f64', 'i8', 'i16', 'i32', 'i64', 'u8', 'u16', 'u32', 'u64', 'bool'],
  Format: ['buffer', 'r32float', 'rgba32float', 'rgba32uint', 'rgba8unorm'],
  ErrorCode: ['invalid-model', 'unsupported', 'invalid-input', 'io', 'device', 'internal'],
} as const;

/** Each request, and its reply. A session is closed by its port. */
export const replies = {
  Open: 'Opened',
  Attach: 'Done',
  Check: 'Done',
  Describe: 'Described',
  ReadDocument: 'Document',
  Aim: 'Done',
  Plan: 'Planned',
  Adopt: 'Done',
  PackWeights: 'Weights',
  Run: 'Ran',
  Continue: 'Ran',
  FirstValues: 'Operands',
  Fetch: 'Elements',
  Release: 'Done',
  Store: 'Done',
  Verify: 'Done',
  Compare: 'Compared',
  Routines: 'Text',
  ParseTensor: 'Elements',
  PrintTensor: 'Text',
} as const;

/** A value is one of these structs, with its name as `kind`. */
export const unions = {
  /** Comes before every reply, which follows only `Done`. */
  Outcome: ['Done', 'Fault', 'AwaitsBytes', 'AwaitsFile', 'AwaitsPart'],
  Model: ['File', 'ImageReader', 'ImageWriter', 'Sampler'],
  Device: ['WebGpu', 'WebGl2', 'Cpu'],
  Command: ['Restart', 'Submit', 'Evaluate', 'Read', 'Return'],
  Weight: ['InFile', 'Packed'],
  Ran: ['Finished', 'Paused', 'Restart'],
} as const;

export const structs = {
  Done: {},
  Fault: { code: 'ErrorCode', message: 'string' },
  /** Send the request again once these bytes of a file are at hand. */
  AwaitsBytes: { source: 'int', start: 'long', end: 'long' },
  /** Look for this file in the model's folder, `Attach` it, and ask again. */
  AwaitsFile: { name: 'string' },
  /** The request came to a part of the module that has not been fetched. Fetch it, and ask again. */
  AwaitsPart: {},
  Text: { text: 'string' },

  Type: { dtype: 'DType', shape: 'long[]' },
  Elements: { dtype: 'DType', shape: 'long[]', bytes: 'bytes' },
  Texels: { format: 'Format', width: 'long' },
  /** A tensor of a call, with its texture if it is in one, its elements if they are at hand, or else a `Run`'s handle. */
  Operand: { dtype: 'DType', shape: 'long[]', texels: 'Texels?', bytes: 'bytes?', handle: 'long?' },

  /** Reads all but the weights. */
  Open: { model: 'Model' },
  /** `source` is a position in the port's files. */
  File: { source: 'int', name: 'string', size: 'long' },
  /** The models of src/formats/pixels/pixels.h. */
  ImageReader: { dtype: 'DType', shape: 'long[]', channelsFirst: 'bool', premultiplies: 'bool' },
  ImageWriter: { dtype: 'DType', shape: 'long[]', channelsFirst: 'bool', premultiplied: 'bool' },
  /** As src/formats/language/sampler.h has it. */
  Sampler: { vocabulary: 'long', draws: 'long', top: 'long', renormalises: 'bool', adjusts: 'bool' },
  Opened: { externalPaths: 'string[]' },
  /** Without `file`, the folder has none of that name. */
  Attach: { name: 'string', file: 'File?' },

  /** Checks the file as far as it has come, and once it has all come, fails if any of it was wrong. */
  Check: { arrived: 'long' },

  /** Imports the model. Each external file is named by its path. */
  Describe: { externalFiles: 'File[]', dims: 'Axis[]', asksIfSmall: 'bool', hasF16Caches: 'bool' },
  /** An open one has a negative size. */
  Axis: { name: 'string', size: 'long' },
  Parameter: { name: 'string', dtype: 'DType', axes: 'Axis[]?' },
  Signature: { name: 'string', inputs: 'Parameter[]', outputs: 'Parameter[]', variables: 'Own[]' },
  /** One of the model's own variables, which a call takes and gives after the rest. Functions share those of one name. */
  Own: { parameter: 'Parameter', link: 'Link' },
  /** `isSmall` says that no function repays a round trip to a GPU, and `isResizable` that a fixed size may change. */
  Described: { functions: 'Signature[]', isSmall: 'bool', isResizable: 'bool', documents: 'string[]' },
  /** A file that comes with the model, such as its tokenizer. It may prove to be missing. */
  ReadDocument: { name: 'string' },
  Document: { bytes: 'bytes?' },

  /**
   * A session has at most one GPU, and may have the CPU too. Without `retiles`, it re-tiles where that pays.
   * With `f16` it has precision f16, unless that `isForQuantised` weights alone.
   */
  Aim: { device: 'Device', retiles: 'bool?', f16: 'F16Support?', isForQuantised: 'bool?', hasShortReductions: 'bool?' },
  WebGpu: {
    vendor: 'string',
    storageBuffers: 'int',
    bindingBytes: 'long',
    workgroupBytes: 'int',
    workgroupThreads: 'int',
  },
  WebGl2: { textureSize: 'long' },
  /** The first three are the kernels' simd::Shape. */
  Cpu: { lanes: 'int', rows: 'int', vectors: 'int', byteDot: 'int', threads: 'int' },
  /** The side of the subgroup matrices, or 0, and the threads of a subgroup. */
  F16Support: { matrix: 'int', subgroup: 'int' },

  /**
   * A call, as far as it has come: `readings` are the i64s of every `Read` so far. Without `callee`, a function's
   * position, it is the call that the verifier wants next.
   */
  Invocation: { callee: 'int?', inputs: 'Operand[]', readings: 'bytes' },

  /**
   * Records a call's next segment for the GPU. `made` has the values that follow the inputs, and `into` the outputs
   * that the caller has placed. The session keeps no call, so an answer serves every call that asks the same.
   * With `tunes`, its plans are tuned for these sizes, and serve no other request until they are adopted. With
   * `sweeps`, the driver has done with its earlier lists, and the reply says what no plan uses any more. A list
   * of the `knownLayout` comes without that.
   */
  Plan: {
    call: 'Invocation',
    made: 'Operand[]',
    into: 'Operand?[]',
    describes: 'bool',
    tunes: 'bool',
    sweeps: 'bool',
    knownShaders: 'int',
    knownLayout: 'int?',
  },
  /**
   * `pinned` has the inputs whose values shape the work. If one came without its bytes, there are no commands.
   * `shaders` are numbered on from those that are known.
   */
  Planned: { pinned: 'int[]', commands: 'Command[]?', shaders: 'string[]', tuned: 'int[]', unused: 'Dropped?' },
  /** No later list will name these. Earlier ones may, and must not run again. */
  Dropped: { shaders: 'int[]', weights: 'int[]' },
  /** The shaders of these `tuned` plans have been compiled. */
  Adopt: { plans: 'int[]' },
  // Commands work on numbered values: the call's inputs, and then each command's outputs.
  /** Drops every value but the inputs. */
  Restart: {},
  /** `words` are a command list, and `tuningShare` is as src/backends/gpu/command_list.h says. */
  Submit: { inputs: 'int[]', outputs: 'Type[]', words: 'bytes', tuningShare: 'double', steps: 'Step[]' },
  /** A stage that `Run` does on the CPU. */
  Evaluate: { inputs: 'int[]', outputs: 'Type[]', stage: 'int', hasLoop: 'bool', steps: 'Step[]' },
  /** Ends a segment. The next is planned with these values among the readings. */
  Read: { values: 'int[]' },
  /** Ends the call. */
  Return: { values: 'int[]', bounds: 'Bound[]' },
  /**
   * The call has failed if the value has an element outside [low, high]. With `isReport`, that element is the position
   * of the demand that was not met. Otherwise there is one demand.
   */
  Bound: { value: 'int', low: 'long', high: 'long', demands: 'string[]', isReport: 'bool' },
  /** Only in a plan that `describes`. */
  Step: { kernel: 'string', result: 'string', origin: 'string', ops: 'string[]', flops: 'long', bytes: 'long' },

  /** Gives the first of these weights, at least one, as the GPU wants them. The asker has all of the `lent` sources. */
  PackWeights: { ids: 'int[]', lent: 'int[]' },
  Weights: { weights: 'Weight[]' },
  InFile: { source: 'int', offset: 'long', size: 'long', isLent: 'bool' },
  Packed: { bytes: 'bytes' },

  /** Runs a call on the CPU, or only one stage of its segment. */
  Run: { call: 'Invocation', only: 'Stage?', variables: 'Link[]' },
  Stage: { stage: 'int', operands: 'Elements[]' },
  /** The output of each variable stays in the CPU's memory. It has no bytes here, but a handle. */
  Finished: { results: 'Elements[]', handles: 'long[]' },
  /** A loop has had the thread for long enough. `Continue` must follow. */
  Paused: {},
  /** A run that is abandoned finishes with no results. */
  Continue: { abandons: 'bool' },

  /** A variable of src/plan/variables.h: an output, and the input that takes it in the next call. */
  Link: { input: 'int', output: 'int' },
  /** What variables start as, in a call with these inputs. Zeros come without their bytes. */
  FirstValues: { callee: 'int', variables: 'Link[]', given: 'Type?[]', seed: 'long' },
  Operands: { operands: 'Operand[]' },
  Fetch: { handle: 'long' },
  Release: { handles: 'long[]' },

  /** Writes the model as a .weft file, to the port's `written`. */
  Store: { weights: 'string' },

  /** Starts a verifier. Run the call that it wants, and `Compare` the results, until there is a verdict. */
  Verify: { callee: 'int', inputs: 'Elements[]', tolerance: 'double?' },
  Compare: { results: 'Elements[]' },
  Compared: { verdict: 'Verdict?' },
  Verdict: { agrees: 'bool', outputs: 'Comparison[]', node: 'Comparison?', nodeInputs: 'string[]' },
  Comparison: { name: 'string', type: 'string', error: 'double', agrees: 'bool', worst: 'string' },

  /** Gives the shader library's routines that `code` names. */
  Routines: { code: 'string', inGlsl: 'bool' },
  ParseTensor: { text: 'string' },
  PrintTensor: { tensor: 'Elements', maxElements: 'long' },
} as const;
