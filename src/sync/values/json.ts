import type { JsonValue } from '../../binlog/rows/types.ts';
import { SyncError } from '../errors.ts';

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** MySQL's text parser makes larger integers unsigned. */
export const LARGEST_SIGNED_IN_TEXT = 0xffff_ffffn;

/**
 * What a document's text does not show: the JSON_TYPE of its numbers, times and binary values.
 * Members and items are numbered from 1, in the order of the paths `$**.*` and `$**[*]`.
 */
export interface JsonTypes {
  readonly root: string;
  readonly members: Record<number, string>;
  readonly items: Record<number, string>;
}

/** The text tells these apart, and they need no entry in `JsonTypes`. */
export const EVIDENT_TYPES = ['OBJECT', 'ARRAY', 'STRING', 'BOOLEAN', 'NULL'];

const OPAQUE = /^base64:type(\d+):(.*)$/s;

/** Parses JSON, keeping every digit. Without `types`, its values are typed as MySQL's text parser would. */
export function parseJson(text: string, types?: JsonTypes): JsonValue {
  // JSON.parse would round numbers, so each becomes a string, told from real ones by its first letter.
  const tagged = text.replace(STRING_OR_NUMBER, (token) => (token[0] === '"' ? `"s${token.slice(1)}` : `"n${token}"`));
  const next = { members: 1, items: 1 };
  const untagAll = (nodes: unknown[], list: keyof typeof next): JsonValue[] => {
    const first = next[list];
    next[list] += nodes.length;
    return nodes.map((node, i) => untag(node, types?.[list][first + i]));
  };
  const untag = (node: unknown, type: string | undefined): JsonValue => {
    if (typeof node === 'string') {
      const token = node.slice(1);
      if (node[0] === 's') return typedString(token, type);
      return types ? typedNumber(token, type) : plainNumber(token);
    }
    if (type !== undefined && !EVIDENT_TYPES.includes(type)) throw misfit();
    if (node === null) return { type: 'null' };
    if (typeof node === 'boolean') return { type: 'boolean', value: node };
    if (Array.isArray(node)) return { type: 'array', items: untagAll(node, 'items') };
    const values = untagAll(Object.values(node as object), 'members');
    return {
      type: 'object',
      members: new Map(Object.keys(node as object).map((key, i) => [key.slice(1), values[i]!])),
    };
  };
  return untag(JSON.parse(tagged), types?.root);
}

function plainNumber(token: string): JsonValue {
  const value = /^-?\d+$/.test(token) ? BigInt(token) : undefined;
  if (value === undefined || value < -(2n ** 63n) || value >= 2n ** 64n)
    return { type: 'double', value: Number(token) };
  return { type: value > LARGEST_SIGNED_IN_TEXT ? 'unsigned' : 'integer', value };
}

function typedNumber(token: string, type: string | undefined): JsonValue {
  if (type === 'DOUBLE') return { type: 'double', value: Number(token) };
  if (type === 'INTEGER') return { type: 'integer', value: BigInt(token) };
  if (type === 'UNSIGNED INTEGER') return { type: 'unsigned', value: BigInt(token) };
  if (type !== 'DECIMAL') throw misfit();
  const [whole = '', fraction = ''] = token.replace('-', '').split('.');
  return { type: 'decimal', value: token, precision: whole.length + fraction.length, scale: fraction.length };
}

function typedString(value: string, name = 'STRING'): JsonValue {
  const type = name.toLowerCase();
  if (type === 'string' || type === 'date' || type === 'time' || type === 'datetime' || type === 'timestamp') {
    return { type, value };
  }
  const [, columnType, base64] = OPAQUE.exec(value) ?? [];
  if (base64 === undefined) throw misfit();
  return { type: 'opaque', columnType: Number(columnType), value: Buffer.from(base64, 'base64') };
}

function misfit(): SyncError {
  const problem = "The types that the server lists for a JSON document do not fit the document's text.";
  return new SyncError('SYNC_UNSAFE_TABLE', `${problem} Exclude the column in the rules.`);
}

/** With the document's text, `parseJson` makes the document again from these. */
export function typesOf(document: JsonValue): JsonTypes {
  const nameOf = ({ type }: JsonValue): string => (type === 'unsigned' ? 'UNSIGNED INTEGER' : type.toUpperCase());
  const types: JsonTypes = { root: nameOf(document), members: {}, items: {} };
  const next = { members: 1, items: 1 };
  const visit = (node: JsonValue): void => {
    if (node.type !== 'array' && node.type !== 'object') return;
    const list = node.type === 'array' ? 'items' : 'members';
    const children = node.type === 'array' ? node.items : [...node.members.values()];
    for (const name of children.map(nameOf)) {
      const number = next[list]++;
      if (!EVIDENT_TYPES.includes(name)) types[list][number] = name;
    }
    children.forEach(visit);
  };
  visit(document);
  return types;
}

/** The same text for documents that differ only in spacing, key order or the spelling of numbers. */
export function canonicalJson(text: string): string {
  const write = (node: JsonValue): string => {
    if (node.type === 'array') return `[${node.items.map(write).join()}]`;
    if (node.type === 'null') return 'null';
    if (node.type === 'string') return JSON.stringify(node.value);
    if (node.type !== 'object') return String(node.value);
    const members = [...node.members].map(([key, value]) => `${JSON.stringify(key)}:${write(value)}`);
    return `{${members.sort().join()}}`;
  };
  return write(parseJson(text));
}
