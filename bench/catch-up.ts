import { once } from 'node:events';
import { type DumpRequest, type Position, prepareDump, type Relay, type Server } from '../test/support/index.ts';
import { cpuSeconds, GB, MB, milliseconds } from './measure.ts';

export type Target = Server | Relay;

export interface Reading extends DumpRequest {
  /** Needed also with `gtids`, to know how much binlog the reader gets. */
  from: Position;
  /** Hang up after that many bytes instead of reading to the end. */
  quota?: number;
}

/** All readers receive into this one buffer, and so cost little more than the kernel's copy. */
export const sharedBuffer = Buffer.allocUnsafe(1 << 20);

/** Adds up the original lengths in the headers of compressed frames, without inflating them. */
function frameCounter(): (chunk: Buffer) => number {
  const header = Buffer.alloc(7);
  let filled = 0;
  let skip = 0;
  return (chunk) => {
    let raw = 0;
    let at = skip;
    while (at < chunk.length) {
      header[filled++] = chunk[at++]!;
      if (filled < header.length) continue;
      filled = 0;
      raw += header.readUIntLE(4, 3) || header.readUIntLE(0, 3);
      at += header.readUIntLE(0, 3);
    }
    skip = at - chunk.length;
    return raw;
  };
}

/** Logs a reader in. The function returned makes it read, and gives the bytes that it received. */
export async function prepareReader(
  target: { port: number },
  { quota = Number.POSITIVE_INFINITY, ...request }: Reading,
) {
  const from = request.gtids === undefined ? request.from : undefined;
  const { connection, begin } = await prepareDump(target, { ...request, from, sharedBuffer });
  const inflatedLength = request.compress ? frameCounter() : (chunk: Buffer) => chunk.length;
  const received = { wire: 0, raw: 0, ending: Buffer.alloc(0) };
  connection.divert((chunk) => {
    received.wire += chunk.length;
    received.raw += inflatedLength(chunk);
    received.ending = Buffer.concat([received.ending, chunk.subarray(-5)]).subarray(-5);
    if (received.raw >= quota) connection.close();
  });
  return async () => {
    begin();
    await once(connection.socket, 'close');
    return received;
  };
}

/** Has the readers read together, checks that each got everything, and gives the cost to the server. */
export async function catchUp(target: Target, readings: Reading[]) {
  const files = await target.binaryLogs();
  const bytesAfter = ({ file, offset }: Position) =>
    files.reduce((sum, { name, size }) => sum + (name >= file ? size : 0), -offset);
  const readers = await Promise.all(readings.map((reading) => prepareReader(target, reading)));
  let binlogBytes = 0;
  let wireBytes = 0;

  const cpuBefore = cpuSeconds(target);
  const elapsed = await milliseconds(() =>
    Promise.all(
      readings.map(async ({ from, quota = Number.POSITIVE_INFINITY, compress }, index) => {
        const { wire, raw, ending } = await readers[index]!();
        const due = Math.min(quota, bytesAfter(from));
        const complete = raw >= quota || (compress ? raw >= due : ending[0] === 0xfe);
        if (!complete) throw new Error(`A reader of port ${target.port} was cut off after ${raw} of ${due} bytes`);
        binlogBytes += due;
        wireBytes += wire;
      }),
    ),
  );
  return {
    cpuPerGb: ((cpuSeconds(target) - cpuBefore) * GB) / binlogBytes,
    mbPerSecond: binlogBytes / MB / (elapsed / 1000),
    wirePercent: (100 * wireBytes) / binlogBytes,
  };
}
