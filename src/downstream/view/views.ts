import type { Socket } from 'node:net';
import type { Logger } from 'pino';
import { DumpRefused } from '../../binlog/gtid-filter.ts';
import type { Log } from '../../log/log.ts';
import { DumpDeferred } from '../dump/errors.ts';
import type { ViewRequest } from '../dump/view.ts';
import { AccountRules, fingerprintOf, type NamedRules, type ViewAccount } from './account-rules.ts';
import { ProgramIndex } from './program-index.ts';
import { View } from './view.ts';
import { ViewReader } from './view-reader.ts';

export interface ViewsOptions {
  log: Log;
  logger: Logger;
  accounts: readonly ViewAccount[];
}

/** Decides what each account may read. Every dump passes through it, with rules or without. */
export class Views {
  readonly #log: Log;
  readonly #logger: Logger;
  readonly #remembered: AccountRules;
  readonly #programs: ProgramIndex;
  #accounts = new Map<string, ViewAccount>();
  readonly #views = new Map<string, View>();
  readonly #readers = new Map<Socket, ViewAccount>();

  private constructor({ log, logger }: ViewsOptions, remembered: AccountRules) {
    this.#log = log;
    this.#programs = new ProgramIndex(() => log.files);
    this.#logger = logger;
    this.#remembered = remembered;
  }

  static async open(options: ViewsOptions): Promise<Views> {
    const views = new Views(options, await AccountRules.open(options.log.disk, options.log.dataDir));
    views.update(options.accounts);
    return views;
  }

  /** The accounts that wait for `confirm`. */
  get held(): string[] {
    return [...this.#accounts.values()].filter((account) => this.#remembered.isHeld(account)).map(({ user }) => user);
  }

  /** Takes new settings, and cuts off the readers whose rules have changed. */
  update(accounts: readonly ViewAccount[]): void {
    this.#accounts = new Map(accounts.map((account) => [account.user, account]));
    const inUse = new Set(accounts.map(({ view }) => view && keyOf(view)));
    for (const key of this.#views.keys()) if (!inUse.has(key)) this.#views.delete(key);
    for (const [socket, account] of this.#readers) {
      if (fingerprintOf(account) !== fingerprintOf(this.#accounts.get(account.user))) socket.destroy();
    }
    for (const user of this.held) this.#logger.warn({ user }, holdMessage(user));
  }

  async confirm(user: string): Promise<void> {
    await this.#remembered.release(this.#account(user));
    this.#logger.info({ user }, 'new rules confirmed');
  }

  /** For `DumpService`'s `openView`. */
  async admit({ client, style, cache, omit }: ViewRequest): Promise<ViewReader | undefined> {
    const account = this.#account(client.user);
    const { user, view } = account;
    const isReplica = client.registration !== undefined;
    if (view && client.userVariable('binrelay_mirror') !== undefined) {
      // To a relay, error 1236 would say that its source has lost files.
      throw new DumpDeferred(
        `What the account "${user}" reads is a view, and binrelay needs the master's own bytes. Use an account without rules.`,
      );
    }
    if (view && isReplica && !style.filter) {
      throw new DumpRefused(
        `The account "${user}" reads a view, in which a replica would miscount its file position and resume at the ` +
          'wrong place. Use GTIDs: SOURCE_AUTO_POSITION=1 on MySQL, MASTER_USE_GTID=slave_pos on MariaDB.',
      );
    }
    if (this.#remembered.isHeld(account)) throw new DumpDeferred(holdMessage(user));

    const { socket } = client;
    if (!socket.destroyed) {
      this.#readers.set(socket, account);
      socket.once('close', () => this.#readers.delete(socket));
    }
    await this.#remembered.noteReader(account).catch((error: Error) => {
      // A view starts only once its rules are on record, but a full disk must not stop ordinary readers.
      if (view) throw error;
      this.#logger.warn({ user }, `cannot record that this account reads without rules: ${error.message}`);
    });
    return view && new ViewReader(this.#view(view), this.#log, this.#programs, cache, omit, isReplica);
  }

  #account(user: string): ViewAccount {
    return this.#accounts.get(user) ?? { user };
  }

  #view(named: NamedRules): View {
    const { name, rules } = named;
    const log = this.#log;
    const key = keyOf(named);
    const view =
      this.#views.get(key) ??
      new View({ name, rules, flavor: log.flavor!, sourceVariables: () => log.source?.variables ?? {} });
    this.#views.set(key, view);
    return view;
  }
}

function keyOf({ name, rules }: NamedRules): string {
  return `${name}:${rules.fingerprint}`;
}

function holdMessage(user: string): string {
  return (
    `The rules of the account "${user}" have changed, and a replica that was cut off inside a transaction could lose ` +
    `rows. Stop and start replication on each of its replicas, then run: binrelay confirm-rules ${user}`
  );
}
