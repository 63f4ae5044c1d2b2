import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

let collect: ((options: { type: 'minor' }) => void) | undefined;

/**
 * Frees the buffers of past reads, in about a millisecond. Moving bytes in bulk makes so few other objects that the
 * collector, left alone, lets 32 MB and more of them pile up.
 */
export function freeSpentBuffers(): void {
  if (!collect) setFlagsFromString('--expose-gc');
  collect ??= runInNewContext('gc') as NonNullable<typeof collect>;
  collect({ type: 'minor' });
}
