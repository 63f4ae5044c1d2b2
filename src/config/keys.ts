/** The schema as a plain tree of keys, from which flags, variables and suggestions are made. */
import { closest } from 'fastest-levenshtein';
import { z } from 'zod';
import { type FieldInfo, fieldInfo } from './fields.ts';
import { configSchema } from './schema.ts';

export interface Field extends FieldInfo {
  type: 'field';
  help: string;
  default?: unknown;
  /** Set on `NAME_file` and `NAME_env`, the other two ways to give the secret NAME. */
  secretFrom?: { source: 'file' | 'env'; name: string };
}

export interface Section {
  type: 'section';
  children: Map<string, KeyNode>;
}

/** `repeated` is [[account]]; `named` is [rules.NAME]. */
export type KeyNode = Field | Section | { type: 'repeated' | 'named'; item: KeyNode };

/** `source = "..."` and --source stand for `source.url`. */
export const MAIN_KEYS: ReadonlyMap<string, string> = new Map([
  ['source', 'url'],
  ['admin', 'listen'],
  ['archive', 'url'],
]);

const SECRET_SOURCES = [
  ['file', 'path', 'File'],
  ['env', 'name', 'Variable'],
] as const;

function describe(schema: z.core.$ZodType, outer: Partial<Field> = {}): KeyNode {
  const help = outer.help || (z.globalRegistry.get(schema)?.description ?? '');
  const info = fieldInfo.get(schema);
  if (info) return { ...outer, ...info, type: 'field', help };
  if (schema instanceof z.ZodPrefault) return describe(schema.unwrap(), { help, default: schema.def.defaultValue });
  if (schema instanceof z.ZodOptional) return describe(schema.unwrap(), { help });
  if (schema instanceof z.ZodArray) return { type: 'repeated', item: describe(schema.element) };
  if (schema instanceof z.ZodRecord) return { type: 'named', item: describe(schema.valueType) };
  const children = new Map<string, KeyNode>();
  for (const [name, child] of Object.entries((schema as z.ZodObject).shape)) {
    const node = describe(child);
    children.set(name, node);
    if (node.type !== 'field' || node.kind !== 'secret') continue;
    for (const [source, kind, holder] of SECRET_SOURCES) {
      const help = node.help.replace(/^The/, `${holder} with the`);
      children.set(`${name}_${source}`, { type: 'field', kind, help, secretFrom: { source, name } });
    }
  }
  return { type: 'section', children };
}

export const keyTree = describe(configSchema) as Section;

export interface Key {
  /** Such as retention.max_age, account.user or rules.NAME.include. */
  name: string;
  field: Field;
  /** Keys of repeated and named sections exist only in the file. */
  fileOnly: boolean;
}

function flatten(node: KeyNode, path: string[], fileOnly: boolean): Key[] {
  if (node.type === 'field') return [{ name: path.join('.'), field: node, fileOnly }];
  if (node.type !== 'section') return flatten(node.item, node.type === 'named' ? [...path, 'NAME'] : path, true);
  return [...node.children].flatMap(([name, child]) => flatten(child, [...path, name], fileOnly));
}

export const allKeys: Key[] = flatten(keyTree, [], false);

/** The keys that are also variables. All but the secrets themselves are flags too. */
export const outsideKeys: Key[] = allKeys.filter((key) => !key.fileOnly && key.field.secretFrom?.source !== 'env');

function shortName(key: string): string {
  const [section = '', name] = key.split('.');
  return MAIN_KEYS.get(section) === name ? section : key;
}

const asVariable = (name: string): string => `BINRELAY_${name.replaceAll('.', '_').toUpperCase()}`;

export const flagOf = (key: string): string => `--${shortName(key).replace(/[._]/g, '-')}`;
export const variablesOf = (key: string): string[] => [...new Set([shortName(key), key])].map(asVariable);

export function nearest(name: string, candidates: string[]): string {
  return candidates.find((candidate) => candidate.endsWith(`_${name}`)) ?? closest(name, candidates);
}
