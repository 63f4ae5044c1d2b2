import { dirname, resolve } from 'node:path';
import type { SourceAddress } from '../client/source-url.ts';
import { ConfigError } from './config-error.ts';
import { inconsistencies } from './consistency.ts';
import { type Environment, environmentLayer, fileLayer, flagLayer, type Given, keyName, type Layer } from './layers.ts';
import { type Config, configSchema } from './schema.ts';
import { type KeyPath, readSecret, TomlFile, valueAt } from './toml-file.ts';

export interface ConfigSources {
  /** Keyed by the name of the setting, such as source.url. */
  flags?: Record<string, unknown>;
  env?: Environment;
  /** Default: the file that BINRELAY_CONFIG names. */
  file?: string;
  /** The top-level keys that a command uses. The others keep their defaults, and their secrets are not read. */
  only?: readonly (keyof Config)[];
  warn?: (message: string) => void;
}

const idOf = (key: KeyPath): string => JSON.stringify(key);

/** `password_file` and `password_env` both set `password`. */
function targetOf({ key, field }: Given): KeyPath {
  return field?.secretFrom ? [...key.slice(0, -1), field.secretFrom.name] : key;
}

function read(given: Given, env: Environment, warnings: string[]): unknown {
  const source = given.field?.secretFrom?.source;
  if (!source) return given.value;
  const name = String(given.value);
  const secret = source === 'file' ? readSecret(name, given.origin()) : env[name];
  if (secret === undefined) throw new ConfigError(`${given.origin()}: the variable that it names is not set`);
  if (secret !== secret.trim() && given.field?.secretFrom?.name !== 'token') {
    warnings.push(`${given.origin()}: the password begins or ends with a space, which counts as part of it`);
  }
  return secret;
}

/** Later layers win. Within one layer, a key may be set only once. */
function merge(layers: Layer[], problems: string[]): Map<string, Given & { rank: number }> {
  const merged = new Map<string, Given & { rank: number }>();
  for (const [rank, layer] of layers.entries()) {
    for (const given of layer.given) {
      const id = idOf(targetOf(given));
      const earlier = merged.get(id);
      if (earlier?.rank === rank) problems.push(`${given.origin()}: also set by ${earlier.origin()}; keep one of them`);
      merged.set(id, { ...given, rank });
    }
  }
  return merged;
}

function place(root: object, key: KeyPath, value: unknown): void {
  let table = root as Record<PropertyKey, unknown>;
  for (const step of key.slice(0, -1)) table = (table[step] ??= {}) as typeof table;
  table[key.at(-1) as PropertyKey] = value;
}

function complete(address: SourceAddress | undefined, password: string | undefined, directory: string): void {
  if (!address) return;
  address.password ||= password ?? '';
  for (const name of ['sslCa', 'sslCert', 'sslKey'] as const) address[name] &&= resolve(directory, address[name]);
}

/** Flags beat variables, which beat the file. Throws a `ConfigError` that lists every problem found. */
export function loadConfig({ flags = {}, env = {}, file = env.BINRELAY_CONFIG, only, warn }: ConfigSources): Config {
  const fromFile = file ? fileLayer(new TomlFile(file)) : flagLayer({});
  const secretVariables = fromFile.given.filter(({ field }) => field?.secretFrom).map(({ value }) => value);
  const layers = [fromFile, environmentLayer(env, secretVariables), flagLayer(flags)];
  const problems = layers.flatMap((layer) => layer.problems);
  const warnings = layers.flatMap((layer) => layer.warnings);
  const merged = merge(layers, problems);
  if (problems.length > 0) throw new ConfigError(...problems);

  const values = {};
  for (const given of merged.values()) {
    const used = given.key.length > 0 && (only?.includes(given.key[0] as keyof Config) ?? true);
    if (used) place(values, targetOf(given), read(given, env, warnings));
  }
  const originOf = (key: KeyPath): string => {
    for (let length = key.length; length > 0; length--) {
      const given = merged.get(idOf(key.slice(0, length)));
      if (given) return [given.origin(), keyName(key.slice(length))].filter(Boolean).join('.');
    }
    return keyName(key);
  };
  const parsed = configSchema.safeParse(values);
  if (!parsed.success) {
    throw new ConfigError(
      ...parsed.error.issues.map(({ path, code, message }) => {
        const missing = code !== 'custom' && valueAt(values, path) === undefined;
        return `${originOf(path)}: ${missing ? 'is required' : message}`;
      }),
    );
  }
  const conflicts = [...inconsistencies(parsed.data)].map(({ path, message }) => `${originOf(path)}: ${message}`);
  if (conflicts.length > 0) throw new ConfigError(...conflicts);
  for (const warning of warnings) warn?.(warning);

  const rankOf = (name: string): number => merged.get(idOf(['source', name]))?.rank ?? -1;
  const { source, sync } = parsed.data;
  const fileDirectory = dirname(file ?? '.');
  for (const address of source.url) {
    // A URL's own password holds, unless `source.password` comes from a stronger layer.
    if (source.password && rankOf('password') > rankOf('url')) address.password = source.password;
    complete(address, source.password, rankOf('url') === 0 ? fileDirectory : '.');
  }
  for (const job of sync) {
    for (const end of ['from', 'copy_from', 'to'] as const) complete(job[end], job[`${end}_password`], fileDirectory);
  }
  return parsed.data;
}
