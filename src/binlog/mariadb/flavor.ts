import { MARIADB_STATEMENTS } from '../change-source.ts';
import type { ChecksumLength } from '../checksum.ts';
import { encodeEvent, encodePosition } from '../control-events.ts';
import {
  EVENT_HEADER_LENGTH,
  EventType,
  eventLength,
  eventServerId,
  eventTimestamp,
  MalformedEvent,
  uint32At,
} from '../event.ts';
import type { DumpInput, Flavor, HeartbeatFields } from '../flavor.ts';
import type { Gtid } from '../gtid.ts';
import { DumpRefused, type GtidFilter, SetUpLost } from '../gtid-filter.ts';
import { OFFSET_WRAP } from '../position.ts';
import { BinlogState, type DomainGtid, parseGtidList, parseReplicaPosition } from './gtid.ts';
import { ConnectStateFilter } from './gtid-filter.ts';

const SEND_ANNOTATE_ROWS = 0x02;
/** Among a Gtid event's flags: no COMMIT ends its group. */
export const STANDALONE = 0x01;
/** The capability from which a master sends its events as stored instead of rewriting them. */
const GTID_CAPABILITY = 4;
/** A reader's position is parsed in one turn of the event loop. This is 3,000 domains with the longest numbers. */
const MAX_POSITION_LENGTH = 128 * 1024;

// Nearly every transaction has the domain and server of the one before, so their text is made once.
const lastSource = { domain: 0, server: 0, text: '0-0' };

/** GTID: sequence (8) | domain (4) | flags (1) | ... The server id is the header's. */
function readGtid(bytes: Buffer, at: number, checksumLength: ChecksumLength, into: Gtid): void {
  if (eventLength(bytes, at) < EVENT_HEADER_LENGTH + 13 + checksumLength) {
    throw new MalformedEvent('a Gtid event is shorter than its fields');
  }
  const body = at + EVENT_HEADER_LENGTH;
  const domain = uint32At(bytes, body + 8);
  const server = eventServerId(bytes, at);
  if (domain !== lastSource.domain || server !== lastSource.server) {
    Object.assign(lastSource, { domain, server, text: `${domain}-${server}` });
  }
  into.source = lastSource.text;
  into.low = uint32At(bytes, body);
  into.high = uint32At(bytes, body + 4);
  into.time = eventTimestamp(bytes, at) * 1000;
  into.opensTransaction = (bytes[body + 12]! & STANDALONE) === 0;
}

/** The file name; past 4 GiB the offset moves from log_pos to the front of the body. */
function encodeHeartbeat({ position, serverId, checksumLength }: HeartbeatFields): Buffer {
  const wraps = position.offset >= OFFSET_WRAP;
  const fields = { type: EventType.Heartbeat, serverId, logPos: wraps ? 0 : position.offset };
  return encodeEvent(fields, wraps ? encodePosition(position) : Buffer.from(position.file), checksumLength);
}

function positionIn(input: DumpInput, variable: string): Map<number, DomainGtid> | undefined {
  const text = input.userVariable(variable);
  if (text === undefined) return undefined;
  if (text.length <= MAX_POSITION_LENGTH) return parseReplicaPosition(text);
  throw new DumpRefused(
    `@${variable} has ${text.length} characters, and the relay accepts ${MAX_POSITION_LENGTH}. ` +
      'Take the domains that are no longer used out of it, or replicate by file and position.',
  );
}

function gtidFilter(input: DumpInput): GtidFilter | undefined {
  const position = positionIn(input, 'slave_connect_state');
  if (!position) return undefined;
  const isOn = (name: string): boolean => Number(input.userVariable(name) ?? 0) > 0;
  return new ConnectStateFilter({
    position,
    until: positionIn(input, 'slave_until_gtid'),
    untilBefore: isOn('slave_gtid_until_before_gtids'),
    strict: isOn('slave_gtid_strict_mode'),
    ignoreDuplicates: isOn('slave_gtid_ignore_duplicates'),
  });
}

export const mariadb: Flavor = {
  name: 'mariadb',
  timeResolution: 1000,
  stateEventType: EventType.GtidList,
  mirrorFlags: SEND_ANNOTATE_ROWS,
  mirrorStatements: [`SET @mariadb_slave_capability = ${GTID_CAPABILITY}`],
  stateVariable: 'gtid_binlog_state',
  purgedVariable: undefined,
  restoredVariable: 'gtid_slave_pos',
  evictionErrno: 4052,

  parseState: (text) => new BinlogState(parseGtidList(text)),
  decodeStateEvent: (body) => BinlogState.decode(body),
  readGtid,
  formatGtid: (gtid) => `${gtid.source}-${gtid.number}`,
  usesGtids: () => true,

  dumpStyle(input) {
    if (!(Number(input.userVariable('mariadb_slave_capability')) >= GTID_CAPABILITY)) {
      const isBare =
        (input.userVariable('mariadb_slave_capability') ?? input.userVariable('master_binlog_checksum')) === undefined;
      throw new (isBare ? SetUpLost : DumpRefused)(
        "This relay sends MariaDB's events as stored and does not rewrite them for older clients. Use a client that " +
          `understands MariaDB 10 binlogs and runs SET @mariadb_slave_capability=${GTID_CAPABILITY} before the dump.`,
      );
    }
    return {
      filter: gtidFilter(input),
      omitsAnnotations: (input.flags & SEND_ANNOTATE_ROWS) === 0,
      repeatsStartEncryption: input.sourceVariables.encrypt_binlog === 'ON',
      replicaKey: (serverId) => (serverId === 0 ? undefined : `id ${serverId}`),
      heartbeat: encodeHeartbeat,
    };
  },

  ...MARIADB_STATEMENTS,
};
