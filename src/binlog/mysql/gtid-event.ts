import type { ChecksumLength } from '../checksum.ts';
import {
  EVENT_HEADER_LENGTH,
  EventType,
  eventLength,
  eventTimestamp,
  eventType,
  MalformedEvent,
  uint32At,
} from '../event.ts';
import type { Gtid } from '../gtid.ts';
import { formatUuid } from './gtid-encoding.ts';

// Nearly every transaction has the uuid of the one before, so its text is made once.
const lastUuid = { words: new Uint32Array(4), text: formatUuid(Buffer.alloc(16)) };

function uuidAt(bytes: Buffer, at: number): string {
  const { words } = lastUuid;
  let same = true;
  for (let i = 0; i < 4; i++) {
    const word = uint32At(bytes, at + 4 * i);
    same &&= word === words[i];
    words[i] = word;
  }
  if (!same) lastUuid.text = formatUuid(bytes.subarray(at, at + 16));
  return lastUuid.text;
}

/** GTID, ANONYMOUS_GTID: flags (1) | uuid (16) | number (8) | logical clock (17) | [commit microseconds (7) | ...] */
export function readGtid(bytes: Buffer, at: number, checksumLength: ChecksumLength, into: Gtid): void {
  const body = at + EVENT_HEADER_LENGTH;
  const end = at + eventLength(bytes, at) - checksumLength;
  into.opensTransaction = false;
  into.time = eventTimestamp(bytes, at) * 1000;
  if (eventType(bytes, at) === EventType.TaggedGtid) return readTaggedGtid(bytes.subarray(body, end), into);

  if (end - body < 25) throw new MalformedEvent('a Gtid event is shorter than its fields');
  into.source = eventType(bytes, at) === EventType.AnonymousGtid ? '' : uuidAt(bytes, body + 1);
  into.low = uint32At(bytes, body + 17);
  into.high = uint32At(bytes, body + 21);
  if (end - body < 49) return;
  // Bit 55 only says that the original commit time follows.
  const microseconds = ((uint32At(bytes, body + 45) >>> 8) & 0x7fffff) * 2 ** 32 + uint32At(bytes, body + 42);
  if (microseconds > 0) into.time = Math.floor(microseconds / 1000);
}

const TaggedField = { Uuid: 1, Number: 2, Tag: 3, CommitTime: 6 } as const;

/** GTID_TAGGED: version, size and last required field, then pairs of field id and value, all as varints. */
function readTaggedGtid(body: Buffer, into: Gtid): void {
  let at = 0;
  // The count of one bits at the bottom of the first byte is the count of further bytes.
  const varint = (): bigint => {
    const first = body[at] ?? 0;
    const length = 32 - Math.clz32(~first & (first + 1));
    if (at + length > body.length) throw new MalformedEvent('a tagged Gtid event is shorter than its fields');
    let value = 0n;
    for (let i = length - 1; i >= 0; i--) value = (value << 8n) | BigInt(body[at + i]!);
    at += length;
    return value >> BigInt(Math.min(length, 8));
  };

  for (let i = 0; i < 3; i++) varint();
  let [uuid, tag, number] = ['', '', 0n];
  for (let field = 0; field < TaggedField.CommitTime && at < body.length; ) {
    field = Number(varint());
    if (field === TaggedField.Uuid) {
      uuid = uuidAt(Buffer.from(Array.from({ length: 16 }, () => Number(varint()))), 0);
      continue;
    }
    const value = varint();
    if (field === TaggedField.Number) number = value >> 1n;
    else if (field === TaggedField.CommitTime && value > 0n) into.time = Number(value / 1000n);
    else if (field === TaggedField.Tag) tag = body.toString('latin1', at, (at += Number(value)));
  }
  if (uuid === '') throw new MalformedEvent('a tagged Gtid event has no uuid');
  into.source = tag === '' ? uuid : `${uuid}:${tag}`;
  into.low = Number(number & 0xffffffffn);
  into.high = Number(number >> 32n);
}
