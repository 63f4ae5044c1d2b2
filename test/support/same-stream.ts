import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { hasValidChecksum } from './binlog-file.ts';
import { type DumpEvent, type DumpRequest, dump, EVENT } from './dump-client.ts';

/** MariaDB lists domains in hash order, which means nothing. */
function sortedGtidList(body: Buffer): Buffer {
  const count = body.readUInt32LE(0) & 0x0fff_ffff;
  const entries = Array.from({ length: count }, (_, index) => body.subarray(4 + index * 16, 20 + index * 16));
  return Buffer.concat([body.subarray(0, 4), ...entries.sort((a, b) => Buffer.compare(a, b))]);
}

/** One line for an event. Those that a sender makes up bear its own server id, so that is left out of theirs. */
function describeEvent({ type, timestamp, endOffset, flags, bytes }: DumpEvent): string {
  const head = `type ${type}, ${bytes.length} bytes, end ${endOffset}, flags ${flags}`;
  if (timestamp !== 0) return `${head}, ${createHash('sha1').update(bytes).digest('hex')}`;
  const checksummed = hasValidChecksum(bytes);
  const body = bytes.subarray(19, checksummed ? -4 : undefined);
  return `${head}, made up, CRC ${checksummed}, ${(type === EVENT.gtidList ? sortedGtidList(body) : body).toString('hex')}`;
}

/** Sends one request to both and demands the same events and the same end. Returns the master's result. */
export async function assertSameStream(master: { port: number }, relay: { port: number }, request: DumpRequest = {}) {
  const [expected, actual] = await Promise.all([dump(master, request), dump(relay, request)]);
  const context = `for ${JSON.stringify(request)}`;
  const ending = ({ end, error }: typeof actual) => `${end} ${error?.errno ?? ''} ${error?.sqlState ?? ''}`;
  const errors = `master: ${expected.error?.message}; relay: ${actual.error?.message}`;
  assert.equal(ending(actual), ending(expected), `The streams end differently ${context}; ${errors}`);

  const [want, got] = [expected.events.map(describeEvent), actual.events.map(describeEvent)];
  // The relay may refuse sooner: a master sends a file's opening events before it notices some faults.
  const length = expected.error ? got.length : Math.max(want.length, got.length);
  for (let at = 0; at < length; at++) {
    if (got[at] === want[at]) continue;
    const around = (lines: string[]) => lines.slice(Math.max(0, at - 2), at + 2).join('\n  ');
    assert.fail(`Event ${at} differs ${context}\nmaster:\n  ${around(want)}\nrelay:\n  ${around(got)}`);
  }
  return expected;
}
