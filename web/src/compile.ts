// compile(): from a model of any format to a .weft file.
import { Session } from './core.js';
import { checkBytes, openFiles, type SourceOptions } from './load.js';
import { readSource, type FileBytes, type Source } from './sources.js';

export type CompileOptions = SourceOptions;

/** Gives the file that `weft compile` writes. It needs no GPU. */
export async function compile(source: Source, options: CompileOptions = {}): Promise<Blob> {
  options.signal?.throwIfAborted();
  const session = await Session.create();
  let file: FileBytes | undefined;
  try {
    file = await readSource(source, 'The model', options);
    await openFiles(session, file, options);
    await checkBytes(session, file);
    options.signal?.throwIfAborted();
    session.json('import_program');
    session.json('store_program');
    return new Blob(session.written, { type: 'application/octet-stream' });
  } finally {
    file?.download?.cancel();
    session.dispose();
  }
}
