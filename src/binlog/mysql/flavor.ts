import { MYSQL_STATEMENTS } from '../change-source.ts';
import { encodeEvent } from '../control-events.ts';
import { EventType } from '../event.ts';
import type { DumpInput, Flavor, HeartbeatFields } from '../flavor.ts';
import { DumpRefused, type GtidFilter } from '../gtid-filter.ts';
import { encodePacked } from '../rows/reader.ts';
import { decodeGtidSet } from './gtid-encoding.ts';
import { readGtid } from './gtid-event.ts';
import { AutoPositionFilter } from './gtid-filter.ts';
import { GtidSet } from './gtid-set.ts';

const USE_HEARTBEAT_V2 = 0x02;
/** A reader's set is decoded in one turn of the event loop. This is 65,000 intervals, or 26,000 servers. */
const MAX_READER_SET_BYTES = 1024 * 1024;

/** Version 1: file name. Version 2: 1 | length | file name | 2 | length | offset | 0, with packed integers. */
function encodeHeartbeat({ position, serverId, checksumLength }: HeartbeatFields, version2: boolean): Buffer {
  const name = Buffer.from(position.file);
  const offset = encodePacked(position.offset);
  const body = version2
    ? Buffer.concat([Buffer.of(1), encodePacked(name.length), name, Buffer.of(2, offset.length), offset, Buffer.of(0)])
    : name;
  const type = version2 ? EventType.HeartbeatV2 : EventType.Heartbeat;
  return encodeEvent({ type, serverId, logPos: position.offset }, body, checksumLength);
}

function gtidFilter({ gtidSet, sourceVariables }: DumpInput): GtidFilter | undefined {
  if (gtidSet === undefined) return undefined;
  if (gtidSet.length > MAX_READER_SET_BYTES) {
    throw new DumpRefused(
      `This reader's GTID set takes ${gtidSet.length} bytes, and the relay accepts ${MAX_READER_SET_BYTES}. ` +
        'Close the gaps in its gtid_executed, or replicate by file and position.',
    );
  }
  const held = decodeGtidSet(gtidSet);
  if (mysql.usesGtids(sourceVariables)) return new AutoPositionFilter(held);
  throw new DumpRefused(
    'The replication sender thread cannot start in AUTO_POSITION mode: this server has GTID_MODE = ' +
      `${sourceVariables.gtid_mode ?? 'OFF'} instead of ON. Replicate by file and position, or turn GTIDs on at the source.`,
  );
}

export const mysql: Flavor = {
  name: 'mysql',
  timeResolution: 0,
  stateEventType: EventType.PreviousGtids,
  mirrorFlags: 0,
  mirrorStatements: [],
  stateVariable: 'gtid_executed',
  purgedVariable: 'gtid_purged',
  restoredVariable: undefined,
  evictionErrno: 1236,

  parseState: (text) => GtidSet.parse(text),
  decodeStateEvent: decodeGtidSet,
  readGtid,
  formatGtid: (gtid) => (gtid.source === '' ? 'ANONYMOUS' : `${gtid.source}:${gtid.number}`),
  usesGtids: (variables) => variables.gtid_mode === 'ON',

  dumpStyle(input) {
    const uuid = input.userVariable('replica_uuid') ?? input.userVariable('slave_uuid');
    return {
      filter: gtidFilter(input),
      omitsAnnotations: false,
      repeatsStartEncryption: false,
      replicaKey: (serverId) => (uuid ? `uuid ${uuid}` : serverId === 0 ? undefined : `id ${serverId}`),
      heartbeat: (fields) => encodeHeartbeat(fields, (input.flags & USE_HEARTBEAT_V2) !== 0),
    };
  },

  ...MYSQL_STATEMENTS,
};
