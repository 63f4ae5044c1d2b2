import { setImmediate as nextTurn } from 'node:timers/promises';
import { encodeColumns, encodeEof, encodeOk, encodeRow, type Reply } from '../wire/replies.ts';
import type { Channel } from './channel.ts';

const BATCH_BYTES = 32 * 1024;

/** A short reply is one write; a long one goes out in batches, as fast as the client takes them. */
export async function sendReply(channel: Channel, reply: Reply, status: number): Promise<void> {
  if (reply.kind === 'ok') return channel.send([encodeOk({ ...reply, status })]);
  let batch = encodeColumns(reply.columns, status);
  let bytes = 0;
  for await (const row of reply.rows) {
    const payload = encodeRow(row);
    batch.push(payload);
    bytes += payload.length;
    if (bytes < BATCH_BYTES) continue;
    await channel.send(batch);
    await nextTurn();
    batch = [];
    bytes = 0;
  }
  return channel.send([...batch, encodeEof(status)]);
}
