import { encodeEvent } from '../../binlog/control-events.ts';
import { EventFlag, EventType, eventType } from '../../binlog/event.ts';
import type { DumpStyle } from '../../binlog/flavor.ts';
import type { GtidFilter, Notice } from '../../binlog/gtid-filter.ts';
import { type Block, blockAt } from '../../log/block.ts';
import { DamagedBlock } from '../../log/errors.ts';
import type { LogFile } from '../../log/log-file.ts';
import { lastCheckpoint } from '../../log/lookup.ts';
import type { BlockCache } from './block-cache.ts';
import { type FramedBlock, Omit } from './framed-block.ts';
import { GtidWalk } from './gtid-walk.ts';
import type { Outlet } from './outlet.ts';
import type { Scheduler } from './scheduler.ts';
import type { View } from './view.ts';

/** What stays the same for a reader from file to file. */
export interface FeedTarget {
  outlet: Outlet;
  cache: BlockCache;
  scheduler: Scheduler;
  style: DumpStyle;
  view: View | undefined;
  omit: number;
  /** The relay's own, for the events that it makes up. */
  serverId: number;
}

/** Damage found inside a large event, by the event's first block. Once an event is begun, no error can be sent. */
const damageInside = new WeakMap<Block, number>();

/** One reader's cursor in one file. */
export class FileFeed {
  readonly file: LogFile;
  /** Everything before it has been sent or skipped. */
  offset: number;
  /** An UNTIL condition has been met. */
  finished = false;
  /** The reader has been told of the next file, so a heartbeat for this one would stop it. */
  #sentRotate = false;
  readonly #target: FeedTarget;
  readonly #filter: GtidFilter | undefined;
  readonly #walk: GtidWalk | undefined;
  /** A jump goes as far as it can, so another helps only after a notice. */
  #mayJump = true;

  constructor(target: FeedTarget, file: LogFile, offset: number, filter: GtidFilter | undefined) {
    this.#target = target;
    this.file = file;
    this.offset = offset;
    this.#filter = filter;
    this.#walk = filter && new GtidWalk(filter, file, this.#omit);
  }

  /** A view applies the reader's omissions itself. */
  get #omit(): number {
    return this.#target.view ? Omit.Nothing : this.#target.omit;
  }

  /** Which variant of the next block this reader needs. */
  get omit(): number {
    return this.#walk?.blockOmit ?? this.#omit;
  }

  /** Sends the rest of one block, not past `limit`. It gives no promise when the kernel has taken everything at once. */
  sendBlock(limit: number): Promise<void> | undefined {
    const { cache, outlet, view } = this.#target;
    const block = cache.peek(this.file, this.offset, this.omit);
    if (!block || !block.endsEvent || view || (this.#walk && !this.#walk.passes(block))) return this.#sendSlowly(limit);
    const [from, to] = this.#take(block, limit);
    return outlet.send(block, from, to);
  }

  /** Moves the cursor over the block, and gives the units that it has passed. */
  #take(block: FramedBlock, limit: number): [number, number] {
    const from = block.unitAfter(this.offset);
    const to = limit < block.end ? block.unitAfter(limit) : block.count;
    this.offset = Math.min(limit, block.end);
    if (from < to)
      this.#sentRotate = block.startsEvent && eventType(block.bytes, block.eventAt(to - 1)) === EventType.Rotate;
    return [from, to];
  }

  async #sendSlowly(limit: number): Promise<void> {
    const { outlet } = this.#target;
    const block = await this.#load();
    try {
      const start = this.offset;
      const [from, to] = this.#take(block, limit);
      if (!this.#walk || this.#walk.passes(block)) return await this.#sendUnits(block, from, to, start);
      for (const selection of this.#walk.select(block, from, to)) {
        if (selection.kind === 'units') await this.#sendUnits(block, selection.from, selection.to, start);
        else if (selection.kind === 'heartbeat') this.#sendHeartbeatAt(selection.offset);
        else this.#sendNotice(selection.notice, selection.offset);
        // Or each further run of this block would wait in a copy of its own.
        if (outlet.isBusy) await outlet.drain();
      }
    } finally {
      block.release();
    }
    if (this.#mayJump && this.#walk.isSkipping && !this.finished) await this.#jump(limit);
  }

  async #load(): Promise<FramedBlock> {
    const { file } = this;
    const { cache } = this.#target;
    const blocks = await file.blocks();
    const block = blockAt(blocks, this.offset)!;
    try {
      const damagedAt = damageInside.get(block);
      if (damagedAt !== undefined) (await cache.get(file, damagedAt, this.omit)).release();
      return await cache.get(file, this.offset, this.omit);
    } catch (error) {
      if (error instanceof DamagedBlock && block.event && block.event.offset < block.offset) {
        damageInside.set(blockAt(blocks, block.event.offset)!, this.offset);
      }
      throw error;
    }
  }

  async #sendUnits(block: FramedBlock, from: number, to: number, start: number): Promise<void> {
    const { outlet, view, scheduler } = this.#target;
    if (!view) return outlet.send(block, from, to);
    if (from === to) return;
    let count = 0;
    for await (const frames of view.frames(this.file, Math.max(start, block.endOf(from - 1)), block.endOf(to - 1))) {
      await outlet.send(frames, 0, frames.count);
      await outlet.drain();
      if (++count > 1) await scheduler.turn();
    }
  }

  /** Uses the index to pass over the transactions that the reader has, without reading them. */
  async #jump(limit: number): Promise<void> {
    this.#mayJump = false;
    const filter = this.#filter!;
    const point = await lastCheckpoint(this.file, ({ offset, state }) => offset <= limit && filter.canJumpTo(state));
    if (point.offset <= this.offset) return;
    filter.jump(this.file.startState, point.state);
    this.#walk!.jumped();
    this.offset = point.offset;
  }

  #sendNotice({ type, body, final }: Notice, offset: number): void {
    const { outlet, serverId } = this.#target;
    const fields = { type, serverId, logPos: offset, flags: EventFlag.Artificial };
    outlet.sendEvent(encodeEvent(fields, body, this.file.format.checksumLength));
    this.finished ||= final;
    this.#mayJump = true;
  }

  /** At the end of the log. `due`: the reader's heartbeat period has passed. */
  sendIdleHeartbeat(due: boolean): void {
    if (!(due || this.#walk?.owesHeartbeat) || this.#sentRotate) return;
    if (this.#walk) this.#walk.owesHeartbeat = false;
    this.#sendHeartbeatAt(this.offset);
  }

  #sendHeartbeatAt(offset: number): void {
    const { outlet, style, view, serverId } = this.#target;
    const position = { file: this.file.name, offset: view?.heartbeatOffset(this.file, offset) ?? offset };
    outlet.sendEvent(style.heartbeat({ position, serverId, checksumLength: this.file.format.checksumLength }));
  }
}
