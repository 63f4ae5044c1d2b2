import { MalformedGtid } from '../gtid.ts';
import { GtidSet, MAX_GTID_NUMBER, TAG } from './gtid-set.ts';
import type { Interval } from './intervals.ts';

export function formatUuid(bytes: Buffer): string {
  return bytes.toString('hex').replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
}

/**
 * The binary set of Previous_gtids and COM_BINLOG_DUMP_GTID.
 * count (8), or with tags 1 (1) | count (6) | 1 (1); then per source:
 * uuid (16) | [tag length x 2 (1) | tag] | interval count (8) | { first (8) | last + 1 (8) }
 */
export function decodeGtidSet(bytes: Buffer): GtidSet {
  let at = 0;
  const take = (length: number): Buffer => {
    if (length > bytes.length - at) throw malformed('it ends early');
    at += length;
    return bytes.subarray(at - length, at);
  };

  const head = take(8);
  const tagged = head[7] === 1;
  const entries: [string, Interval][] = [];
  for (let left = tagged ? head.readUIntLE(1, 6) : Number(head.readBigUInt64LE()); left > 0; left--) {
    const uuid = formatUuid(take(16));
    const tag = tagged ? take(take(1)[0]! >> 1).toString('latin1') : '';
    if (tag !== '' && !TAG.test(tag)) throw malformed('a tag is not valid');
    const source = tag === '' ? uuid : `${uuid}:${tag}`;
    const intervals = take(Number(take(8).readBigUInt64LE()) * 16);
    for (let i = 0; i < intervals.length; i += 16) {
      const [first, last] = [intervals.readBigUInt64LE(i), intervals.readBigUInt64LE(i + 8) - 1n];
      if (first < 1n || last < first || last > MAX_GTID_NUMBER) throw malformed('an interval is out of range');
      entries.push([source, [first, last]]);
    }
  }
  if (at !== bytes.length) throw malformed('bytes are left over');
  return GtidSet.of(entries);
}

function malformed(cause: string): MalformedGtid {
  return new MalformedGtid(1773, `Malformed GTID set encoding: ${cause}.`);
}
