import type { JsonValue } from '../../binlog/rows/types.ts';

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** MySQL's text parser makes larger integers unsigned. */
export const LARGEST_SIGNED_IN_TEXT = 0xffff_ffffn;

/** Parses JSON as MySQL types it, keeping every digit of an integer. */
export function parseJson(text: string): JsonValue {
  // JSON.parse would round numbers, so each becomes a string, told from real ones by its first letter.
  const tagged = text.replace(STRING_OR_NUMBER, (token) => (token[0] === '"' ? `"s${token.slice(1)}` : `"n${token}"`));
  return untag(JSON.parse(tagged));
}

function untag(node: unknown): JsonValue {
  if (node === null) return { type: 'null' };
  if (typeof node === 'boolean') return { type: 'boolean', value: node };
  if (Array.isArray(node)) return { type: 'array', items: node.map(untag) };
  if (typeof node !== 'string') {
    const members = Object.entries(node as object).map(([key, value]) => [key.slice(1), untag(value)] as const);
    return { type: 'object', members: new Map(members) };
  }
  const text = node.slice(1);
  if (node[0] === 's') return { type: 'string', value: text };
  const value = /^-?\d+$/.test(text) ? BigInt(text) : undefined;
  if (value === undefined || value < -(2n ** 63n) || value >= 2n ** 64n) return { type: 'double', value: Number(text) };
  return { type: value > LARGEST_SIGNED_IN_TEXT ? 'unsigned' : 'integer', value };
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
