import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import {
  endProcess,
  insertRows,
  onCleanup,
  type Position,
  prepareDump,
  type Server,
  spawnGuarded,
  until,
} from '../test/support/index.ts';
import { sharedBuffer, type Target } from './catch-up.ts';
import type { WriteOrder } from './writer.ts';

/** Only this many readers look for times in what they receive, which keeps the client cheap. */
const TIMED_READERS = 20;
const LOGINS_AT_ONCE = 50;
const STAMP = Buffer.from('sent=');
let fences = 0;

/** Starts the writing process. The function returned has it write, and gives the commits per second achieved. */
export function startWriter(master: Server): (perSecond: number, seconds: number) => Promise<number> {
  const script = fileURLToPath(new URL('writer.ts', import.meta.url));
  const child = spawnGuarded(process.execPath, ['--import', 'tsx', script], {
    stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
  });
  onCleanup(() => endProcess(child));
  const gone = new AbortController();
  child.once('exit', () => gone.abort());
  return async (perSecond, seconds) => {
    child.send({ port: master.port, perSecond, seconds } satisfies WriteOrder);
    const [commits] = await once(child, 'message', { signal: gone.signal });
    return commits / seconds;
  };
}

/** Readers at the end of the log. */
export class Audience {
  /** Milliseconds from the sending of an INSERT to its arrival at a timed reader. */
  delays: number[] = [];
  #size = 0;
  #fence = '';
  #atFence = 0;

  constructor(private readonly master: Server) {}

  async join(target: Target, count: number): Promise<void> {
    // Starting at different transactions gives the readers different packet numbers, as real ones have.
    const starts: Position[] = [];
    while (starts.length < Math.min(count, 256)) {
      starts.push(await this.master.position());
      await insertRows(this.master);
    }
    for (let first = 0; first < count; first += LOGINS_AT_ONCE) {
      const batch = Array.from({ length: Math.min(LOGINS_AT_ONCE, count - first) }, (_, index) => first + index);
      const stride = Math.ceil(count / TIMED_READERS);
      await Promise.all(
        batch.map((reader) => this.#add(target, starts[reader % starts.length]!, reader % stride === stride >> 1)),
      );
    }
    await this.allCaughtUp();
  }

  async #add(target: Target, from: Position, timed: boolean): Promise<void> {
    const { connection, begin } = await prepareDump(target, { from, follow: true, sharedBuffer });
    let lastStamp = '';
    let recent = '';
    connection.divert((chunk) => {
      if (timed) {
        const now = Number(process.hrtime.bigint());
        for (let at = chunk.indexOf(STAMP); at >= 0; at = chunk.indexOf(STAMP, at + 1)) {
          const stamp = /^sent=(\d+);/.exec(chunk.toString('latin1', at, at + 30))?.[1];
          // MariaDB logs the statement as well as the row.
          if (!stamp || stamp === lastStamp) continue;
          lastStamp = stamp;
          this.delays.push((now - Number(stamp)) / 1e6);
        }
      }
      if (!this.#fence) return;
      const had = recent.includes(this.#fence);
      recent = (recent + chunk.toString('latin1', Math.max(0, chunk.length - 512))).slice(-512);
      if (!had && recent.includes(this.#fence)) this.#atFence++;
    });
    this.#size++;
    begin();
  }

  /** Commits a row and waits until every reader has it. */
  async allCaughtUp(): Promise<void> {
    this.#atFence = 0;
    this.#fence = `fence-${++fences};`;
    await this.master.query('INSERT INTO d.t (v) VALUES (?)', [this.#fence]);
    await until(() => this.#atFence === this.#size, {
      what: `${this.#size} live readers to catch up`,
      timeoutMs: 120_000,
    });
    this.#fence = '';
  }
}
