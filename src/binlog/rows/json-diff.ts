import { UnreadableRows } from './errors.ts';
import { decodeJson } from './json.ts';
import { Reader } from './reader.ts';
import type { JsonValue } from './types.ts';

const Operation = { REPLACE: 0, INSERT: 1, REMOVE: 2 } as const;

/** A member's name, or an index that counts from the start or, if negative, from past the end. */
type Leg = string | number;

const LEG = /\.("(?:[^"\\]|\\.)*")|\.([^.["]+)|\[(\d+)\]|\[last(?:-(\d+))?\]/gy;

/** Applies a partial update. Each change is: operation (1) | path | value (unless removed), with packed lengths. */
export function applyJsonDiffs(document: JsonValue, diffs: Buffer): JsonValue {
  const reader = new Reader(diffs, 'a partial JSON update');
  let result = document;
  while (!reader.done) {
    const operation = reader.uint(1);
    if (operation > Operation.REMOVE) throw reader.malformed(`holds the unknown operation ${operation}`);
    const path = parsePath(reader.bytes(reader.packed()).toString());
    const value = operation === Operation.REMOVE ? undefined : decodeJson(reader.bytes(reader.packed()));
    result = edit(result, path, operation, value);
  }
  return result;
}

function parsePath(path: string): Leg[] {
  const legs = [...path.slice(1).matchAll(LEG)];
  if (`$${legs.map(([text]) => text).join('')}` !== path) throw mismatch();
  return legs.map(([, quoted, name, index, fromLast]) => {
    if (quoted !== undefined) return JSON.parse(quoted) as string;
    return name ?? (index === undefined ? -1 - Number(fromLast ?? 0) : Number(index));
  });
}

function edit(node: JsonValue | undefined, path: Leg[], operation: number, value: JsonValue | undefined): JsonValue {
  const [leg, ...rest] = path;
  if (leg === undefined && value) return value;

  if (node?.type === 'object' && typeof leg === 'string') {
    const members = new Map(node.members);
    const member = rest.length > 0 ? edit(members.get(leg), rest, operation, value) : value;
    if (member) members.set(leg, member);
    else members.delete(leg);
    return { type: 'object', members };
  }
  if (node?.type === 'array' && typeof leg === 'number') {
    const index = leg < 0 ? Math.max(0, node.items.length + leg) : leg;
    const item = rest.length > 0 ? edit(node.items[index], rest, operation, value) : value;
    const replaced = rest.length === 0 && operation === Operation.INSERT ? 0 : 1;
    return { type: 'array', items: node.items.toSpliced(index, replaced, ...(item ? [item] : [])) };
  }
  // A path treats any other value as an array of one.
  if (node && (leg === 0 || leg === -1)) return edit(node, rest, operation, value);
  throw mismatch();
}

function mismatch(): UnreadableRows {
  return new UnreadableRows("a partial JSON update does not fit the value before it; set binlog_row_value_options=''");
}
