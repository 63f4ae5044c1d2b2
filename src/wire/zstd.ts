import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';

// Node 20 has no zstd, and the WebAssembly build is synchronous, so this module runs a copy of itself in a thread.
const WORKER_ROLE = 'binrelay-zstd';
const LEVEL = 1;

if (!isMainThread && workerData === WORKER_ROLE) {
  const { init, compress } = await import('@bokuweb/zstd-wasm');
  await init();
  parentPort!.on('message', (bytes: Uint8Array) => {
    const packed = compress(bytes, LEVEL);
    parentPort!.postMessage(packed, [packed.buffer as ArrayBuffer]);
  });
}

let worker: Worker | undefined;
/** The worker answers in order. */
const waiting: { resolve(bytes: Buffer): void; reject(error: Error): void }[] = [];

function startWorker(): Worker {
  const started = new Worker(new URL(import.meta.url), { workerData: WORKER_ROLE });
  started.on('message', (bytes: Uint8Array) => {
    waiting.shift()?.resolve(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length));
    if (waiting.length === 0) started.unref();
  });
  started.on('error', (error) => {
    worker = undefined;
    for (const { reject } of waiting.splice(0)) reject(error);
  });
  return started;
}

export function compressZstd(bytes: Buffer): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    worker ??= startWorker();
    worker.ref();
    waiting.push({ resolve, reject });
    // A view would take its whole underlying buffer along.
    const copy = new Uint8Array(bytes);
    worker.postMessage(copy, [copy.buffer]);
  });
}
