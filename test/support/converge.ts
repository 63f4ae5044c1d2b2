import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { createReadStream, statSync } from 'node:fs';
import { join } from 'node:path';
import type { Relay } from './relay.ts';
import type { Server } from './server.ts';
import { until } from './until.ts';

/** Waits for the replicas, then demands the master's table checksums and GTID state of each. Returns the checksums. */
export async function converge(master: Server, ...replicas: Server[]): Promise<Record<string, string>> {
  const checksums = await master.checksums();
  assert.notDeepEqual(checksums, {}, 'The master has no table to compare');
  for (const replica of replicas) {
    await replica.catchUpWith(master);
    assert.deepEqual(await replica.checksums(), checksums);
    assert.equal(await replica.gtidState(), await master.gtidState());
  }
  return checksums;
}

const IN_USE_FLAG_OFFSET = 21;

async function digest(path: string, length: number): Promise<string> {
  const hash = createHash('sha1');
  let first = true;
  for await (const chunk of createReadStream(path, { end: length - 1, highWaterMark: 1 << 20 })) {
    if (first) chunk[IN_USE_FLAG_OFFSET] &= ~1;
    first = false;
    hash.update(chunk);
  }
  return hash.digest('hex');
}

/** Waits for the relay, then demands that it holds each of the master's files byte for byte, but for the in-use flag. */
export async function assertSameFiles(master: Server, relay: Relay): Promise<void> {
  const files = await master.binaryLogs();
  await relay.catchUpWith(master);
  for (const { name, size } of files) {
    // The relay serves its newest bytes before it has written them.
    await until(() => statSync(relay.pathOf(name)).size >= size, { what: `the relay to write ${name}` });
    // MariaDB may add a checkpoint to its newest file at any moment.
    const length = name === files.at(-1)?.name ? size : Number.POSITIVE_INFINITY;
    const original = await digest(join(master.dataDir, name), length);
    assert.equal(await digest(relay.pathOf(name), length), original, `${name} differs from the master's`);
  }
}
