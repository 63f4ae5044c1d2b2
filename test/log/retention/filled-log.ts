import { pino } from 'pino';
import { onCleanup } from '../../support/cleanup.ts';
import { MadeUpLog } from '../seek/made-up-log.ts';

export const HOUR = 3600_000;
export const bin = (number: number) => `bin.${String(number).padStart(6, '0')}`;

export async function addFiles(made: MadeUpLog, count: number, bytes = 10_000) {
  for (let n = 0; n < count; n++) {
    made.commit(1000, [bytes]);
    await made.rotate();
  }
}

/** That many closed files, with events from 1970, and an open one. */
export async function filledLog(count: number, bytes?: number) {
  const made = await MadeUpLog.create();
  onCleanup(() => made.log.close());
  await addFiles(made, count, bytes);
  return made;
}

/** A clock that can be put forward, and a logger that keeps what is logged as an error. */
export function surroundings() {
  const errors: string[] = [];
  const clock = { ahead: 0 };
  const logger = pino({ level: 'error' }, { write: (line) => void errors.push(line) });
  return { errors, clock, logger, now: () => Date.now() + clock.ahead };
}
