import { hostname } from 'node:os';
import type { Flavor, FlavorName } from '../../binlog/flavor.ts';
import type { GtidState, Origin } from '../../binlog/gtid.ts';
import type { Position } from '../../binlog/position.ts';
import { REQUIRES_VARIABLE } from '../../client/account-requires.ts';
import type { LogFile } from '../../log/log-file.ts';
import { stateAt } from '../../log/lookup.ts';
import type { SourceInfo } from '../../log/metadata.ts';
import { relayVariables } from '../../log/relay-dialect.ts';
import type { Timeline } from '../../log/timeline.ts';
import { parseServerVersion, type ServerVersion } from '../../sql/lexer.ts';
import { errors } from './errors.ts';
import type { QueryContext } from './query-context.ts';
import { publicVariables } from './source-variables.ts';

type OwnVariables = Record<string, (view: LogView) => string | number>;

const COMMON_VARIABLES: OwnVariables = {
  server_id: ({ context }) => context.log.identity.serverId,
  hostname: () => hostname(),
  port: ({ context }) => context.address().port,
  bind_address: ({ context }) => context.address().host,
  report_port: ({ context }) => context.address().port,
  read_only: () => 'ON',
  // A relay that follows this one takes the requirement over.
  require_secure_transport: ({ context, source }) =>
    context.requiresTls?.() ? 'ON' : (source.variables.require_secure_transport ?? 'OFF'),
  version: ({ source }) => source.version,
  // A parent relay has put the mark on already.
  version_comment: ({ source }) =>
    `${source.variables.version_comment?.replace(/ \(binrelay\)$/, '') ?? ''} (binrelay)`,
  binlog_checksum: ({ files, source }) => {
    const newest = files.at(-1);
    if (!newest?.summary.format) return source.variables.binlog_checksum ?? 'NONE';
    return newest.format.checksumLength ? 'CRC32' : 'NONE';
  },
};

/** The global variables whose value is the relay's own and not the source's. */
const OWN_VARIABLES: Record<FlavorName, Map<string, OwnVariables[string]>> = {
  mysql: new Map(
    Object.entries<OwnVariables[string]>({
      ...COMMON_VARIABLES,
      server_uuid: ({ context }) => context.log.identity.uuid,
      gtid_executed: (view) => view.executed,
      gtid_purged: (view) => view.purged,
      gtid_owned: () => '',
    }),
  ),
  mariadb: new Map(
    Object.entries<OwnVariables[string]>({
      ...COMMON_VARIABLES,
      gtid_binlog_pos: (view) => view.executed,
      gtid_current_pos: (view) => view.executed,
      gtid_slave_pos: (view) => view.executed,
      gtid_binlog_state: (view) => view.state.toString(),
    }),
  ),
};

const sharedVariables = new WeakMap<SourceInfo, Map<string, string>>();

/** As MySQL prints a set. */
export function formatGtidSet(set: GtidState): string {
  return set.toString().replaceAll(',', ',\n');
}

/** The log as the server that a client takes the relay for: one timeline's files, and the global variables. */
export class LogView {
  readonly context: QueryContext;
  readonly source: SourceInfo;
  readonly flavor: Flavor;
  readonly server: ServerVersion;
  /** Set when the client chose a timeline, and not whichever is current. */
  readonly #chosen: Timeline | undefined;
  readonly #timeline: Timeline | undefined;
  readonly #shared: Map<string, string>;
  readonly #user: string;

  constructor(context: QueryContext, user: string, timeline: number | undefined) {
    const { log } = context;
    if (!log.source || !log.flavor) throw errors.notReady();
    this.context = context;
    this.#user = user;
    this.source = log.source;
    this.flavor = log.flavor;
    this.server = parseServerVersion(log.source.version);
    this.#chosen = timeline ? log.timeline(timeline) : undefined;
    this.#timeline = this.#chosen ?? log.current;
    this.#shared = sharedVariables.get(log.source) ?? publicVariables(Object.entries(log.source.variables));
    sharedVariables.set(log.source, this.#shared);
  }

  get files(): readonly LogFile[] {
    return this.#timeline?.files ?? [];
  }

  get end(): Position | undefined {
    return this.#timeline?.end;
  }

  get origin(): Origin | undefined {
    return this.#timeline?.origin;
  }

  get state(): GtidState {
    return this.#chosen?.endState ?? this.context.log.gtidState ?? this.flavor.parseState('');
  }

  /** The state, as a replica at the end of the log would print it. */
  get executed(): string {
    return this.server.mariadb ? this.state.toReplicaPosition() : formatGtidSet(this.state);
  }

  get purged(): string {
    return formatGtidSet((this.#chosen ? this.files[0]?.startState : this.context.log.gtidPurged) ?? this.state);
  }

  file(name: string): LogFile | undefined {
    return this.#timeline?.file(name.replace(/^\.\//, ''));
  }

  /** Undefined where no event begins or ends. */
  async stateAt({ file: name, offset }: Position): Promise<GtidState | undefined> {
    const file = this.file(name);
    return file && stateAt(file, offset);
  }

  isOwnVariable(name: string): boolean {
    return OWN_VARIABLES[this.flavor.name].has(name);
  }

  global(name: string): string | undefined {
    if (name.startsWith('binrelay_')) return this.#relayVariables()[name];
    return OWN_VARIABLES[this.flavor.name].get(name)?.(this).toString() ?? this.#shared.get(name);
  }

  globals(): Map<string, string> {
    const own = [...OWN_VARIABLES[this.flavor.name]].map(([name, read]) => [name, String(read(this))] as const);
    return new Map([...this.#shared, ...own, ...Object.entries(this.#relayVariables())]);
  }

  #relayVariables(): Record<string, string> {
    const { chain = [], state, lagSeconds, reachesMaster = state === 'streaming' } = this.context.sourceLink();
    return {
      ...relayVariables(this.context.log, { chain, reachesMaster, lagSeconds }),
      [REQUIRES_VARIABLE]: this.context.accountRequires?.(this.#user) ?? '',
    };
  }
}
