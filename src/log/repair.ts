import { crc32 } from 'node:zlib';
import { BINLOG_MAGIC } from '../binlog/event.ts';
import { type Block, blockEnd } from './block.ts';
import type { LogContext } from './context.ts';
import { unlessMissing, withFile } from './disk.ts';
import { DamagedBlock } from './errors.ts';
import type { LogFile } from './log-file.ts';

/** Replaces a damaged block with the source's bytes, or throws DamagedBlock. */
export async function repairBlock(context: LogContext, file: LogFile, block: Block): Promise<void> {
  const { disk, hooks, logger } = context;
  const position = { file: file.name, offset: block.offset };
  if (context.readOnly || !file.isLocal) throw new DamagedBlock(position, block.length);
  logger.error({ ...position, length: block.length }, 'a stored block is damaged; fetching it again');

  try {
    if (!hooks.refetch) throw Object.assign(new Error('the source is not connected'), { mayHeal: true });
    const range = { eventStart: block.event?.offset ?? block.offset, from: block.offset, to: blockEnd(block) };
    const fetched = hooks.refetch(file, range);
    // An indexed block is small, and is written only once its CRC shows that it is the same block.
    const chunks = block.crc === null ? fetched : [await matching(fetched, block.crc)];

    const existing = await unlessMissing(disk.open(file.path, 'write', 'binlog'));
    await withFile(existing ? Promise.resolve(existing) : disk.open(file.path, 'create', 'binlog'), async (target) => {
      await target.write([BINLOG_MAGIC], 0);
      let at = block.offset;
      for await (const chunk of chunks) {
        await target.write([chunk], at);
        at += chunk.length;
      }
      await target.sync();
    });
    if (block.crc === null && (await file.reindex()).some(({ crc }) => crc === null)) {
      throw new Error("the source's bytes do not fit the rest of the file");
    }
  } catch (error) {
    const { message, mayHeal = false } = error as Error & { mayHeal?: boolean };
    const damaged = new DamagedBlock(position, block.length, { failure: message, mayHeal });
    logger.error(damaged.message);
    throw damaged;
  }
  context.counters.repairedBlocks++;
  logger.info(position, 'repaired the block from the source');
}

async function matching(chunks: AsyncIterable<Buffer>, crc: number): Promise<Buffer> {
  const copies: Buffer[] = [];
  for await (const chunk of chunks) copies.push(Buffer.from(chunk));
  const bytes = Buffer.concat(copies);
  if (crc32(bytes) !== crc) throw new Error('the source has other bytes there');
  return bytes;
}
