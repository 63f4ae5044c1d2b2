import { DumpRefused } from '../../binlog/gtid-filter.ts';
import { comparePositions, type Position } from '../../binlog/position.ts';
import type { Log } from '../../log/log.ts';
import type { LogFile } from '../../log/log-file.ts';
import { DumpDeferred } from './errors.ts';
import type { Pause } from './pause.ts';

/** Half of a replica's default net timeout, so that it hears why before it gives up. */
export const AHEAD_WAIT_MS = 30_000;
/** A reader that has just moved over from the master is usually reached sooner than this. */
const ASK_MASTER_AFTER_MS = 300;
const ASK_AGAIN_MS = 2000;

export interface Start {
  file: LogFile;
  offset: number;
}

/** The log has not reached what the reader asks for. */
export interface Ahead {
  /** For the reader, if the master rules out that the log ever will. */
  refusal: string;
  /** The log itself speaks against it, which is enough when there is no master to ask. */
  diverged?: boolean;
}

export interface WaitContext {
  log: Log;
  pause: Pause;
  aheadWaitMs: number;
  /** The end of the master's binlog at some time after the call; undefined if the master cannot be asked. */
  masterEnd(): Promise<Position | undefined>;
  onWait(): void;
}

/** Looks for a reader's start until it is there, the master rules it out, or the wait is over. */
export async function waitForStart(context: WaitContext, find: () => Promise<Start | Ahead>): Promise<Start> {
  const { log, pause } = context;
  const deadline = performance.now() + context.aheadWaitMs;
  let askAt = performance.now() + ASK_MASTER_AFTER_MS;
  let asked: { timeline: unknown; end: Position } | undefined;
  for (;;) {
    // Taken before the search, which is then sure to have seen this much.
    const [timeline, served] = [log.current, log.served];
    const found = await find();
    if ('file' in found) return found;
    if (asked?.timeline !== timeline) asked = undefined;
    if (asked && served && comparePositions(served, asked.end) >= 0) throw new DumpRefused(found.refusal);

    context.onWait();
    if (performance.now() >= deadline) {
      throw new DumpDeferred(
        `The relay has not reached this reader's position within ${context.aheadWaitMs / 1000} s. Try again.`,
      );
    }
    if (!asked && performance.now() >= askAt) {
      const end = await context.masterEnd();
      if (!end && found.diverged) throw new DumpRefused(found.refusal);
      asked = end && { timeline, end };
      askAt = performance.now() + ASK_AGAIN_MS;
    } else if (served?.offset === log.served?.offset && timeline === log.current) {
      await pause.untilAdvance(asked ? deadline : Math.min(deadline, askAt));
    }
    pause.throwIfAborted();
  }
}
