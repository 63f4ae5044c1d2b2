import type { Position } from '../binlog/position.ts';

/**
 * `waiting`: the last attempt failed and another follows. `paused`: the disk takes no more.
 * `diverged`: the source does not continue the stored history, so nothing is appended.
 */
export type UpstreamState = 'connecting' | 'streaming' | 'waiting' | 'paused' | 'diverged' | 'stopped';

export interface UpstreamStatus {
  state: UpstreamState;
  /** The address in use or last tried. */
  host: string;
  port: number;
  user: string;
  /** Null until the source has been reached. */
  serverId: number | null;
  serverUuid: string | null;
  version: string | null;
  isRelay: boolean;
  tls: boolean;
  compressed: boolean;
  /** `unavailable`: asked for, but the source has no semi-sync or has it switched off. */
  semiSync: 'off' | 'active' | 'unavailable';
  /** How far the relay is behind the source: never negative, zero when caught up, growing while the link is dead. */
  lagSeconds: number;
  /** The uuids of the relays between this one and the master, nearest first, and whether commits get through them. */
  chain: string[];
  reachesMaster: boolean;
  /** The end of the last event received. */
  received: Position | null;
  /** Progress through the backlog that the source had at connect; null once through, or if the source hides it. */
  catchUp: { doneBytes: number; totalBytes: number } | null;
  /** Epoch milliseconds. */
  connectedAt: number | null;
  /** The latest failure; null again once the stream runs. */
  error: { code: string; message: string; at: number } | null;
  counters: { wireBytes: number; connects: number; failures: number; acknowledgements: number; switches: number };
}

export interface SwitchRequest {
  /** Only report what the switch would do. */
  dryRun?: boolean | undefined;
  /** Accept the loss of transactions that the new master lacks or that it may have replaced. */
  force?: boolean | undefined;
  /** Where the new master continues the history, when there are no GTIDs to find that by. */
  position?: Position | undefined;
}

export interface SwitchReport {
  /** `same-history`: only the address changes. `new-timeline`: a new master. */
  verdict: 'same-history' | 'new-timeline' | 'refused';
  /** False for a dry run and for a refusal. */
  applied: boolean;
  /** One line: the finding and, for a refusal, the remedy. */
  message: string;
  /** The served transactions that the candidate lacks; empty when there are none. */
  missing: string;
  /** The file of the new master that the new timeline begins with. */
  firstFile: string | null;
}
