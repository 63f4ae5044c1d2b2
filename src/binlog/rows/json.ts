import { ColumnType } from './columns.ts';
import { decimalSize, decodeDecimal } from './decimal.ts';
import { Reader } from './reader.ts';
import { decodePackedTemporal } from './temporal.ts';
import type { JsonValue } from './types.ts';

const Tag = {
  SMALL_OBJECT: 0,
  LARGE_OBJECT: 1,
  SMALL_ARRAY: 2,
  LARGE_ARRAY: 3,
  LITERAL: 4,
  INT16: 5,
  UINT16: 6,
  INT32: 7,
  UINT32: 8,
  INT64: 9,
  UINT64: 10,
  DOUBLE: 11,
  STRING: 12,
  OPAQUE: 15,
} as const;

/** MySQL stops at 100. */
const MAX_DEPTH = 200;

const TEMPORAL_TYPES: Partial<Record<number, 'date' | 'time' | 'datetime' | 'timestamp'>> = {
  [ColumnType.DATE]: 'date',
  [ColumnType.TIME]: 'time',
  [ColumnType.DATETIME]: 'datetime',
  [ColumnType.TIMESTAMP]: 'timestamp',
};

/** MySQL's binary JSON: tag (1) | value. An empty cell, which a NOT NULL column without a value gets, is null. */
export function decodeJson(bytes: Buffer): JsonValue {
  if (bytes.length === 0) return { type: 'null' };
  const document = new JsonDocument(bytes);
  return document.value(bytes.readUInt8(0), 1, 0);
}

class JsonDocument {
  readonly #reader: Reader;
  /** Entries point at their values, so a damaged document could name the same bytes without end. */
  #nodesLeft: number;

  constructor(bytes: Buffer) {
    this.#reader = new Reader(bytes, 'a JSON value');
    this.#nodesLeft = bytes.length;
  }

  value(tag: number, start: number, depth: number): JsonValue {
    const reader = this.#reader;
    const { buffer } = reader;
    if (depth > MAX_DEPTH || this.#nodesLeft-- === 0) throw reader.malformed('is nested too deeply');
    reader.offset = start;
    switch (tag) {
      case Tag.SMALL_OBJECT:
      case Tag.LARGE_OBJECT:
      case Tag.SMALL_ARRAY:
      case Tag.LARGE_ARRAY:
        return this.#container(tag, start, depth);
      case Tag.LITERAL: {
        const literal = reader.uint(1);
        return literal === 0 ? { type: 'null' } : { type: 'boolean', value: literal === 1 };
      }
      case Tag.INT16:
        return { type: 'integer', value: BigInt(buffer.readInt16LE(reader.skip(2))) };
      case Tag.UINT16:
        return { type: 'unsigned', value: BigInt(reader.uint(2)) };
      case Tag.INT32:
        return { type: 'integer', value: BigInt(buffer.readInt32LE(reader.skip(4))) };
      case Tag.UINT32:
        return { type: 'unsigned', value: BigInt(reader.uint(4)) };
      case Tag.INT64:
        return { type: 'integer', value: buffer.readBigInt64LE(reader.skip(8)) };
      case Tag.UINT64:
        return { type: 'unsigned', value: buffer.readBigUInt64LE(reader.skip(8)) };
      case Tag.DOUBLE:
        return { type: 'double', value: buffer.readDoubleLE(reader.skip(8)) };
      case Tag.STRING:
        return { type: 'string', value: this.#sizedBytes().toString() };
      case Tag.OPAQUE:
        return decodeOpaque(reader.uint(1), this.#sizedBytes());
      default:
        throw reader.malformed(`holds the unknown tag ${tag}`);
    }
  }

  /** count | size | per key: offset, length (2) | per value: tag (1), offset or the value itself | keys | values */
  #container(tag: number, start: number, depth: number): JsonValue {
    const reader = this.#reader;
    const width = tag === Tag.LARGE_OBJECT || tag === Tag.LARGE_ARRAY ? 4 : 2;
    const isObject = tag <= Tag.LARGE_OBJECT;
    const count = reader.uint(width);
    reader.skip(width);
    const keyEntries = reader.skip(isObject ? count * (width + 2) : 0);
    const valueEntries = reader.skip(count * (1 + width));

    const items = Array.from({ length: count }, (_, index) => {
      reader.offset = valueEntries + index * (1 + width);
      const itemTag = reader.uint(1);
      const inline = itemTag >= Tag.LITERAL && itemTag <= (width === 4 ? Tag.UINT32 : Tag.UINT16);
      return this.value(itemTag, inline ? reader.offset : start + reader.uint(width), depth + 1);
    });
    if (!isObject) return { type: 'array', items };

    const members = items.map((item, index): [string, JsonValue] => {
      reader.offset = keyEntries + index * (width + 2);
      const keyStart = start + reader.uint(width);
      const keyLength = reader.uint(2);
      reader.offset = keyStart;
      return [reader.bytes(keyLength).toString(), item];
    });
    return { type: 'object', members: new Map(members) };
  }

  /** The length comes seven bits at a time, lowest first. */
  #sizedBytes(): Buffer {
    let length = 0;
    for (let shift = 0; shift < 35; shift += 7) {
      const byte = this.#reader.uint(1);
      length += (byte & 0x7f) * 2 ** shift;
      if (byte < 0x80) return this.#reader.bytes(length);
    }
    throw this.#reader.malformed('holds an invalid length');
  }
}

function decodeOpaque(columnType: number, bytes: Buffer): JsonValue {
  const reader = new Reader(bytes, 'a JSON scalar');
  const type = TEMPORAL_TYPES[columnType];
  if (type) return { type, value: decodePackedTemporal(bytes.readBigInt64LE(reader.skip(8)), type) };
  if (columnType !== ColumnType.NEWDECIMAL) return { type: 'opaque', columnType, value: bytes };

  const precision = reader.uint(1);
  const scale = reader.uint(1);
  if (scale > precision) throw reader.malformed('has more decimals than digits');
  const value = decodeDecimal(bytes, reader.skip(decimalSize(precision, scale)), precision, scale);
  return { type: 'decimal', value, precision, scale };
}
