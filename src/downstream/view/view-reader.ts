import { setImmediate } from 'node:timers/promises';
import { eventType } from '../../binlog/event.ts';
import { opensTransaction } from '../../binlog/groups.ts';
import { DumpRefused } from '../../binlog/gtid-filter.ts';
import { formatPosition } from '../../binlog/position.ts';
import { startsWithEvent } from '../../log/block.ts';
import type { Log } from '../../log/log.ts';
import type { LogFile } from '../../log/log-file.ts';
import type { BlockCache, Cached } from '../dump/block-cache.ts';
import { type FramedBlock, Omit } from '../dump/framed-block.ts';
import type { View as ViewOfDump } from '../dump/view.ts';
import { IndexBehind, UnknownXa } from './errors.ts';
import { BETWEEN_TYPES, Filter } from './filter.ts';
import { emptyState, type FilterState, heldBytes } from './filter-state.ts';
import { wasXaSent } from './prepared-xa.ts';
import type { ProgramIndex } from './program-index.ts';
import { boundariesUpTo, scan } from './scan.ts';
import { type Step, stepsOf } from './steps.ts';
import { isJudgedByHead, readStretch } from './stretch.ts';
import type { View } from './view.ts';

/** A filter at work on one range. Whichever reader is ahead drives it. */
interface Run {
  readonly steps: Generator<Step, void>;
  next: number;
}

interface CachedStep extends Step, Cached {
  /** Weak, because a run holds its whole input, which the cache does not count. */
  readonly run: WeakRef<Run> | undefined;
}

function cached(step: Step, run: Run): CachedStep {
  const size = (step.frames?.size ?? 0) + (step.endState ? heldBytes(step.endState) : 0);
  return { ...step, size, run: step.endState || step.refusal ? undefined : new WeakRef(run) };
}

/** One reader's way through a view. The filter's output at an offset is the same for all, so they share every step. */
export class ViewReader implements ViewOfDump {
  readonly #view: View;
  readonly #log: Log;
  readonly #programs: ProgramIndex;
  readonly #cache: BlockCache;
  readonly #omit: number;
  readonly #isReplica: boolean;
  #file: LogFile | undefined;
  #offset = 0;
  #state: FilterState = emptyState();
  #sendsLargeEvent = false;
  /** The most by which a replica's count of bytes can be ahead of the true offset. */
  #overshoot = 0;

  constructor(view: View, log: Log, programs: ProgramIndex, cache: BlockCache, omit: number, isReplica: boolean) {
    this.#view = view;
    this.#log = log;
    this.#programs = programs;
    this.#cache = cache;
    this.#omit = omit;
    this.#isReplica = isReplica;
  }

  /** A heartbeat behind its own count would stop a replica for good. */
  heartbeatOffset(file: LogFile, offset: number): number {
    return this.#isReplica && file === this.#file ? offset + this.#overshoot : offset;
  }

  async *frames(file: LogFile, from: number, to: number): AsyncGenerator<FramedBlock, void> {
    const block = await file.blockAt(from);
    if (file !== this.#file) this.#overshoot = 0;
    if (file !== this.#file || from !== this.#offset) this.#state = await this.#stateAt(file, from);
    this.#file = file;
    this.#offset = to;
    if (startsWithEvent(block)) {
      yield* this.#filtered(file, from, to, block.event ? from + block.event.length : to);
    } else if (this.#sendsLargeEvent) {
      const piece = await this.#cache.get(file, from, Omit.Nothing);
      try {
        yield piece;
      } finally {
        piece.release();
      }
    }
  }

  async *#filtered(file: LogFile, from: number, to: number, end: number): AsyncGenerator<FramedBlock, void> {
    const view = this.#view;
    let state = this.#state;
    const key = `${view.key}:${this.#omit}:${file.id}:${from}:${to}`;
    let run: Run | undefined;
    const make = async (index: number): Promise<CachedStep> => {
      for (;;) {
        if (!run || run.next > index) {
          const stretch = await readStretch(file, from, to, (head) => isJudgedByHead(head, view.rules, state));
          const filter = new Filter(view, stretch, state, {
            programOn: (table, offset) => this.#programs.find(file, offset, table),
          });
          run = { steps: stepsOf(filter, this.#omit), next: 0 };
        }
        try {
          const step = run.steps.next().value!;
          if (run.next++ === index) return cached(step, run);
          await setImmediate();
        } catch (error) {
          run.next = Number.POSITIVE_INFINITY; // Other readers may hold it.
          if (error instanceof IndexBehind) {
            await this.#programs.readUpTo(file, to);
            continue;
          }
          if (!(error instanceof UnknownXa)) throw error;
          const wasSent = await wasXaSent(view, this.#log, file, from, error.xid);
          state = { ...state, prepared: new Map(state.prepared).set(error.xid, wasSent) };
        }
      }
    };

    let replicaOffset = from + this.#overshoot;
    for (let index = 0; ; index++) {
      const step = await this.#cache.obtain(`${key}:${index}`, () => make(index));
      run = step.run?.deref() ?? run;
      replicaOffset = Math.max(replicaOffset + step.grows, step.reaches);
      if (step.frames?.count) yield step.frames;
      if (step.refusal) throw step.refusal;
      if (step.endState) {
        this.#state = step.endState;
        this.#sendsLargeEvent = step.continues ?? false;
        this.#overshoot = Math.max(0, replicaOffset - end);
        return;
      }
      await setImmediate();
    }
  }

  /** A client that goes by position may start inside a transaction, whose earlier events decide what it is sent. */
  async #stateAt(file: LogFile, offset: number): Promise<FilterState> {
    const framed = await this.#cache.get(file, offset, Omit.Nothing);
    const type = eventType(framed.bytes, framed.eventAt(framed.unitAfter(offset)));
    framed.release();
    if (opensTransaction(type) || BETWEEN_TYPES.has(type)) return emptyState();

    const [start] = await boundariesUpTo(file, offset);
    const state = await scan(this.#view, file, start!, offset);
    if (state.refused) {
      throw new DumpRefused(
        `${formatPosition({ file: file.name, offset })} is inside a transaction that the view "${this.#view.name}" cannot filter. Start after it.`,
      );
    }
    return state;
  }
}
