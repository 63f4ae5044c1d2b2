import type { Log } from './log.ts';

/** A row of SHOW BINRELAY TIMELINES, by which a relay follows another relay's timelines. */
export interface TimelineRow {
  Timeline: number;
  Origin_server_id: number;
  Origin_uuid: string | null;
  /** Of the files held now; null with none. */
  First_file: string | null;
  Last_file: string | null;
  End_position: number | null;
  Gtid_state: string;
  Gtid_unlogged: string;
  /** JSON. */
  Handover: string | null;
}

export const TIMELINE_COLUMNS = [
  'Timeline',
  'Origin_server_id',
  'Origin_uuid',
  'First_file',
  'Last_file',
  'End_position',
  'Gtid_state',
  'Gtid_unlogged',
  'Handover',
] as const satisfies readonly (keyof TimelineRow)[];

export function describeTimelines(log: Log): TimelineRow[] {
  return log.timelines.map(({ number, origin, files, end, executed, unlogged, handover }) => ({
    Timeline: number,
    Origin_server_id: origin.serverId,
    Origin_uuid: origin.uuid,
    First_file: files[0]?.name ?? null,
    Last_file: end?.file ?? null,
    End_position: end?.offset ?? null,
    Gtid_state: executed.toString(),
    Gtid_unlogged: unlogged.toString(),
    Handover: handover && JSON.stringify(handover),
  }));
}

/** What a relay tells its children of its own link. */
export interface LinkReport {
  /** The uuids of the relays between this one and the master, nearest first. */
  chain: readonly string[];
  /** Whether commits on the master are reaching this relay. */
  reachesMaster: boolean;
  lagSeconds: number;
}

/** The global variables that only a relay has. */
export function relayVariables(log: Log, link: LinkReport): Record<string, string> {
  return {
    binrelay_chain: [log.identity.uuid, ...link.chain].join(','),
    binrelay_reaches_master: link.reachesMaster ? 'ON' : 'OFF',
    binrelay_lag_seconds: link.lagSeconds.toFixed(3),
  };
}

/** The report of a source with these variables, its own uuid first in the chain; undefined if it is no relay. */
export function readLinkReport(variables: Readonly<Record<string, string>>): LinkReport | undefined {
  if (variables.binrelay_chain === undefined) return undefined;
  return {
    chain: variables.binrelay_chain.split(','),
    reachesMaster: variables.binrelay_reaches_master === 'ON',
    lagSeconds: Number(variables.binrelay_lag_seconds) || 0,
  };
}
