/** Turns the file, the variables and the flags into one form: values that remember where they were given. */
import { homedir } from 'node:os';
import { dirname, resolve } from 'node:path';
import { distance } from 'fastest-levenshtein';
import {
  allKeys,
  type Field,
  flagOf,
  type KeyNode,
  keyTree,
  MAIN_KEYS,
  nearest,
  outsideKeys,
  variablesOf,
} from './keys.ts';
import { isTable, type KeyPath, type TomlFile } from './toml-file.ts';

export interface Given {
  key: KeyPath;
  /** Absent for a section, whose `value` is then an empty table or list. */
  field?: Field;
  value: unknown;
  /** Such as "binrelay.toml:7: retention.max_age" or "--listen". */
  origin(): string;
}

export interface Layer {
  given: Given[];
  problems: string[];
  warnings: string[];
}

export type Environment = Record<string, string | undefined>;

/** Kubernetes sets these in every pod, for a Service whose name begins with binrelay. */
const SERVICE_LINK = /_(SERVICE_(HOST|PORT).*|PORT(_\d+_(TCP|UDP).*)?)$/;

export const keyName = (key: KeyPath): string => key.filter((step) => typeof step === 'string').join('.');

function resolvePaths(field: Field, value: unknown, base: string): unknown {
  if (field.kind !== 'path') return value;
  if (Array.isArray(value)) return value.map((item) => resolvePaths(field, item, base));
  if (typeof value !== 'string' || value.trim() === '') return value;
  return resolve(base, value.trim().replace(/^~(?=\/|$)/, homedir()));
}

function suggest(name: string, siblings: string[]): string {
  const sibling = nearest(name, siblings);
  const homes = allKeys.filter((key) => key.name.split('.').at(-1) === name || key.name.replace('.', '_') === name);
  const home = homes[0]?.name;
  if (!home || distance(name, sibling) <= 1) return `did you mean ${sibling}?`;
  return home.includes('.') ? `did you mean ${home}?` : `${home} belongs at the top of the file, before any [section]`;
}

export function fileLayer(file: TomlFile): Layer {
  const layer: Layer = { given: [], problems: [], warnings: [] };
  // `written` is the key as the file spells it, which is how its line is found.
  const visit = (node: KeyNode, value: unknown, key: KeyPath, written: KeyPath): void => {
    const at = (path: KeyPath): string => `${file.path}:${file.lineOf(path) ?? 1}: ${keyName(path)}`;
    const origin = (): string => at(written);
    const mainKey = key.length === 1 && MAIN_KEYS.get(String(key[0]));
    if (node.type === 'field') {
      layer.given.push({ key, field: node, value: resolvePaths(node, value, dirname(file.path)), origin });
    } else if (node.type === 'repeated') {
      layer.given.push({ key, value: [], origin });
      if (!Array.isArray(value)) visit(node.item, value, [...key, 0], written);
      else for (const [index, item] of value.entries()) visit(node.item, item, [...key, index], [...written, index]);
    } else if (isTable(value)) {
      layer.given.push({ key, value: Object.create(null), origin });
      for (const [spelling, item] of Object.entries(value)) {
        const name = node.type === 'section' ? spelling.toLowerCase().replaceAll('-', '_') : spelling;
        const child = node.type === 'section' ? node.children.get(name) : node.item;
        if (child) visit(child, item, [...key, name], [...written, spelling]);
        else if (node.type === 'section') {
          layer.problems.push(
            `${at([...written, spelling])}: unknown key; ${suggest(name, [...node.children.keys()])}`,
          );
        }
      }
    } else if (mainKey && node.type === 'section') {
      visit(node.children.get(mainKey) as Field, value, [...key, mainKey], written);
    } else {
      layer.problems.push(`${origin()}: must be a section: [${keyName(key)}${node.type === 'named' ? '.NAME' : ''}]`);
    }
  };
  visit(keyTree, file.values, [], []);
  return layer;
}

function givenOutside(name: string, field: Field, value: unknown, origin: string): Given {
  // A password may hold a comma, so a list of URLs is cut only where the next one begins.
  const separator = field.kind === 'url' ? /[\s,]+(?=\w+:\/\/)/ : ',';
  const split = (item: unknown): unknown => (typeof item === 'string' ? item.trim().split(separator) : item);
  const items = field.list ? [value].flat().flatMap(split) : value;
  return { key: name.split('.'), field, value: resolvePaths(field, items, '.'), origin: () => origin };
}

/** `spokenFor` are variables that the file reads secrets from. */
export function environmentLayer(env: Environment, spokenFor: unknown[]): Layer {
  const layer: Layer = { given: [], problems: [], warnings: [] };
  const known = new Map(outsideKeys.flatMap((key) => variablesOf(key.name).map((name) => [name, key] as const)));
  for (const [name, value] of Object.entries(env)) {
    if (!name.startsWith('BINRELAY_') || !value || name === 'BINRELAY_CONFIG') continue;
    const key = known.get(name);
    if (key) layer.given.push(givenOutside(key.name, key.field, value, name));
    else if (!SERVICE_LINK.test(name) && !spokenFor.includes(name)) {
      // The environment is shared with other programs, so only a near miss is surely a mistake.
      const meant = nearest(name, [...known.keys(), 'BINRELAY_CONFIG']);
      if (distance(name, meant) <= 2) layer.problems.push(`${name}: unknown variable; did you mean ${meant}?`);
      else layer.warnings.push(`${name} is no setting and is ignored; the nearest is ${meant}`);
    }
  }
  return layer;
}

/** `flags` is keyed by the name of the setting, such as source.url. */
export function flagLayer(flags: Record<string, unknown>): Layer {
  const given = outsideKeys
    .filter(({ name }) => flags[name] !== undefined)
    .map(({ name, field }) => givenOutside(name, field, flags[name], flagOf(name)));
  return { given, problems: [], warnings: [] };
}
