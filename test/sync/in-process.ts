import { pino } from 'pino';
import { parseSourceUrl } from '../../src/client/source-url.ts';
import { Rules } from '../../src/rules/rules.ts';
import type { RuleSpec } from '../../src/rules/types.ts';
import { SyncJob } from '../../src/sync/job.ts';
import type { SyncJobOptions } from '../../src/sync/options.ts';
import { resolveStop } from '../../src/sync/resolve.ts';
import type { Choice } from '../../src/sync/target/state.ts';
import { Hopeless, onCleanup, type Server, showOnFailure, until } from '../support/index.ts';
import { reachEnd, syncUrl } from '../support/sync.ts';

type Settings = Partial<Omit<SyncJobOptions, 'rules'>> & { rules?: RuleSpec; copy?: boolean };

let names = 0;

/** A name for a database or a marker that no other test on the same servers has used. */
export const fresh = (prefix = 'd') => `${prefix}${++names}`;

export const addressOf = (site: { port: number }) => parseSourceUrl(syncUrl(site));

/** A job inside the test's own process, which starts much faster than a new one. */
export class Job {
  readonly options: SyncJobOptions;
  logs = '';
  #job: SyncJob | undefined;
  #stopping = new AbortController();
  #running: Promise<void> | undefined;

  constructor(
    readonly source: Server,
    target: Server,
    { rules, copy, ...more }: Settings = {},
  ) {
    this.options = {
      name: fresh('job'),
      from: addressOf(source),
      to: addressOf(target),
      marker: fresh('m'),
      ddl: true,
      onConflict: 'stop',
      stateDatabase: 'binrelay',
      copyFrom: copy ? addressOf(source) : undefined,
      rules: rules && new Rules(rules),
      ...more,
    };
    showOnFailure(() => `${this.options.name} logged:\n${this.logs.slice(-3000)}`);
    onCleanup(() => this.stop());
  }

  status = () => this.#job!.status();

  /** Resolves once it streams, stands by or has stopped; rejects if it refuses to start. */
  async start(states = ['streaming', 'standby', 'stopped']): Promise<this> {
    this.#stopping = new AbortController();
    this.#job = new SyncJob(this.options, pino({ base: null }, { write: (line) => (this.logs += line) }));
    let refusal: Error | undefined;
    this.#running = this.#job.run(this.#stopping.signal).catch((error) => void (refusal = error));
    await until(
      () => {
        if (refusal) throw new Hopeless(refusal.message);
        return states.includes(this.status().state);
      },
      { what: 'the job to start', timeoutMs: 20_000 },
    );
    return this;
  }

  /** Cuts its connections wherever it is. */
  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#running;
  }

  catchUp(): Promise<void> {
    return reachEnd(this.status, this.source);
  }

  /** Waits for it to stop, and gives the message and details. */
  async stopped(): Promise<string> {
    await until(() => this.status().state === 'stopped', { what: 'the job to stop', timeoutMs: 20_000 });
    const { message, details } = await resolveStop(this.options, undefined);
    return [message, ...details].join('\n');
  }

  /** Answers its stop and waits until it has taken the answer. */
  async resolve(choice: Choice): Promise<void> {
    const stops = () => this.logs.split('has stopped').length;
    const before = stops();
    await resolveStop(this.options, choice);
    await until(() => this.status().state !== 'stopped' || stops() > before);
  }
}

export const startJob = (source: Server, target: Server, settings?: Settings) =>
  new Job(source, target, settings).start();

export async function startPair(
  a: Server,
  b: Server,
  forward: Settings = {},
  back: Settings = forward,
): Promise<[Job, Job]> {
  const marker = fresh('m');
  return [await startJob(a, b, { marker, ...forward }), await startJob(b, a, { marker, ...back })];
}
