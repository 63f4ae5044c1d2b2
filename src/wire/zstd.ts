import { createRequire } from 'node:module';
import { Worker } from 'node:worker_threads';

const LEVEL = 1;

// Node 20 has no zstd, and the WebAssembly build is synchronous, so it runs in a thread. The thread's program is plain
// JavaScript in a string, because a loader that runs these sources as TypeScript does not reach into threads.
const PROGRAM = `
const { parentPort, workerData } = require('node:worker_threads');
const zstd = require(workerData);
zstd.init().then(() => parentPort.on('message', ({ bytes, room }) => {
  try {
    const result = room === undefined ? zstd.compress(bytes, ${LEVEL}) : zstd.decompress(bytes, { defaultHeapSize: room });
    parentPort.postMessage(result, [result.buffer]);
  } catch (error) {
    parentPort.postMessage(error);
  }
}));`;

/** Holds nothing and states no size. The library allocates what the first frame states, or else the room given. */
const UNSIZED_EMPTY_FRAME = Buffer.from('28b52ffd0000010000', 'hex');

let worker: Worker | undefined;
/** The worker answers in order. */
const waiting: { resolve: (bytes: Buffer) => void; reject: (error: Error) => void }[] = [];

function startWorker(): Worker {
  const library = createRequire(import.meta.url).resolve('@bokuweb/zstd-wasm');
  const started = new Worker(PROGRAM, { eval: true, workerData: library, execArgv: [] });
  started.on('message', (result: Uint8Array | Error) => {
    const { resolve, reject } = waiting.shift()!;
    if (result instanceof Uint8Array) resolve(Buffer.from(result.buffer, result.byteOffset, result.length));
    else reject(result);
    if (waiting.length === 0) started.unref();
  });
  started.on('error', (error) => {
    worker = undefined;
    for (const { reject } of waiting.splice(0)) reject(error);
  });
  return started;
}

function ask(input: Buffer, room?: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    worker ??= startWorker();
    worker.ref();
    waiting.push({ resolve, reject });
    // A view would take its whole underlying buffer along.
    const bytes = new Uint8Array(input);
    worker.postMessage({ bytes, room }, [bytes.buffer]);
  });
}

export function compressZstd(bytes: Buffer): Promise<Buffer> {
  return ask(bytes);
}

/** Fails if the result would pass `maxLength`. No header in `bytes` can make it take more memory than that. */
export function inflateZstd(bytes: Buffer, maxLength: number): Promise<Buffer> {
  return ask(Buffer.concat([UNSIZED_EMPTY_FRAME, bytes]), maxLength);
}
