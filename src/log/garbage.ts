import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

const COLLECT_EVERY_BYTES = 4 * 1024 * 1024;

let collect: ((options: { type: 'minor' }) => void) | undefined;
let spent = 0;

/**
 * V8 counts buffers against the growth of a heap that is small, and so marks all of it for every 8 MB of them. Buffers
 * of zlib and TLS live too long for a minor collection, and this makes the full ones four times rarer.
 */
export function makeRoomForBuffers(): void {
  setFlagsFromString('--heap-growing-percent=120');
}

/**
 * For buffers that Node makes afresh for each read, and that are garbage at once. Moving bytes in bulk makes so few
 * other objects that V8, left alone, lets them pile up and then answers with a full collection. A minor one frees them
 * in under a millisecond.
 */
export function noteSpentBuffer(bytes: number): void {
  spent += bytes;
  if (spent < COLLECT_EVERY_BYTES) return;
  spent = 0;
  if (!collect) setFlagsFromString('--expose-gc');
  collect ??= runInNewContext('gc') as NonNullable<typeof collect>;
  collect({ type: 'minor' });
}
