import type { ChecksumLength } from '../../binlog/checksum.ts';
import { EVENT_HEADER_LENGTH, eventLogPos, LOG_POS_AT } from '../../binlog/event.ts';
import { STANDALONE } from '../../binlog/mariadb/flavor.ts';
import type { Output } from './output.ts';
import { markAsFrame, QUERY_PREFIX_LENGTH, queryTail } from './rewrite-query.ts';

const BEGIN = queryTail(Buffer.from('BEGIN'));
const COMMIT = queryTail(Buffer.from('COMMIT'));

// MariaDB's GTID: sequence (8) | domain (4) | flags (1) | [commit id (8)] | more, or zeros up to 19 bytes
const GTID_FLAGS_AT = EVENT_HEADER_LENGTH + 12;
const HAS_COMMIT_ID = 0x02;
const DDL = 0x20;

/**
 * Turns a group of one statement into an empty transaction, so that the reader still records its GTID.
 * `mariadbGtid` is the group's GTID event, which has not been sent yet; MySQL's has.
 */
export function writeEmptyGroup(
  output: Output,
  query: Buffer,
  mariadbGtid: Buffer | undefined,
  checksumLength: ChecksumLength,
): void {
  const prefix = query.subarray(0, QUERY_PREFIX_LENGTH);
  if (mariadbGtid) {
    // What follows the commit id would announce a phase of ALTER, which no longer comes.
    const flags = mariadbGtid.readUInt8(GTID_FLAGS_AT);
    const parts =
      flags & HAS_COMMIT_ID
        ? [mariadbGtid.subarray(0, GTID_FLAGS_AT + 9)]
        : [mariadbGtid.subarray(0, GTID_FLAGS_AT + 1), Buffer.alloc(6)];
    output.build(parts, checksumLength, (event) => event.writeUInt8(flags & ~(STANDALONE | DDL), GTID_FLAGS_AT));
  } else {
    output.build([prefix, BEGIN], checksumLength, (event) => {
      markAsFrame(event);
      // Only the COMMIT ends where the group does.
      event.writeUInt32LE(Math.max(0, eventLogPos(event) - query.length), LOG_POS_AT);
    });
  }
  output.build([prefix, COMMIT], checksumLength, markAsFrame);
}

/** The same for a MySQL XA transaction of which nothing is left, from its XA START and XA_prepare events. */
export function writeEmptyXa(output: Output, start: Buffer, prepare: Buffer, checksumLength: ChecksumLength): void {
  output.build([start.subarray(0, QUERY_PREFIX_LENGTH), BEGIN], checksumLength, markAsFrame);
  const session = start.subarray(EVENT_HEADER_LENGTH, QUERY_PREFIX_LENGTH);
  output.build([prepare.subarray(0, EVENT_HEADER_LENGTH), session, COMMIT], checksumLength, markAsFrame);
}
