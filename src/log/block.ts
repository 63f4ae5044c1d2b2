import { lastWhere } from '../binlog/bisect.ts';
import { eventLength } from '../binlog/event.ts';

export const MAX_BLOCK_LENGTH: number = 256 * 1024;

/**
 * The unit of indexing, checking and serving. A block holds whole transactions and the events between them; or whole
 * events of one transaction that is larger than a block; or a piece of one event that is larger than a block.
 */
export interface Block {
  offset: number;
  length: number;
  /** CRC32 of its bytes. Null while it still grows, and for a stretch that was already damaged when it was indexed. */
  crc: number | null;
  /** The number of whole events; 0 for a piece. */
  events: number;
  /** Of the transactions that open in it, in epoch milliseconds; null with none. */
  minTime: number | null;
  maxTime: number | null;
  /** When its first byte arrived, by the relay's clock. */
  storedAt: number;
  /** The GTID state before it. Only between transactions, and left out where it would bloat the index. */
  state?: string;
  /** Set when it does not begin between transactions. */
  inside?: true;
  /** Set on a piece: the event that it is part of. */
  event?: { offset: number; length: number };
}

/** A stretch that cannot be read as events. It has no CRC, so it is never served, only fetched again. */
export function damagedStretch(offset: number, end: number): Block {
  return { offset, length: end - offset, crc: null, events: 0, minTime: null, maxTime: null, storedAt: Date.now() };
}

export function blockEnd(block: Pick<Block, 'offset' | 'length'>): number {
  return block.offset + block.length;
}

/** The index of the last block that starts at or before `offset`; -1 with none. */
export function blockIndexAt(blocks: readonly Block[], offset: number): number {
  return lastWhere(blocks, (block) => block.offset <= offset);
}

export function blockAt(blocks: readonly Block[], offset: number): Block | undefined {
  return blocks[blockIndexAt(blocks, offset)];
}

export function startsWithEvent(block: Block): boolean {
  return block.event === undefined || block.event.offset === block.offset;
}

/** Where each event that begins in a block begins, within the block's `bytes`. */
export function eventStarts(block: Block, bytes: Buffer): number[] {
  const starts: number[] = [];
  if (startsWithEvent(block)) for (let at = 0; at < bytes.length; at += eventLength(bytes, at)) starts.push(at);
  return starts;
}
