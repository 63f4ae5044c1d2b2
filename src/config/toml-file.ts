import { readFileSync } from 'node:fs';
import { parse, TomlError } from 'smol-toml';
import { bisect } from '../binlog/bisect.ts';
import { ConfigError } from './config-error.ts';

export type Table = Record<string, unknown>;
export type KeyPath = readonly PropertyKey[];

const parseToml = (text: string): Table => parse(text, { integersAsBigInt: 'asNeeded' });

export function isTable(value: unknown): value is Table {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof Date);
}

/** Reads a file that a setting names. The decoder drops a byte order mark. */
export function readText(path: string, what: string): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(path));
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    const causes: Record<string, string> = {
      ENOENT: 'there is no such file',
      EACCES: 'permission denied',
      EISDIR: 'it is a directory',
      ERR_ENCODING_INVALID_ENCODED_DATA: 'it is not UTF-8 text; save it as UTF-8',
    };
    throw new ConfigError(`${what}: cannot read ${path}: ${causes[code ?? ''] ?? message}`);
  }
}

/** Spaces may be part of a secret; the line end and blank lines that editors and `echo` add are not. */
export const readSecret = (path: string, what: string): string => readText(path, what).replace(/[\r\n]\s*$/, '');

export class TomlFile {
  readonly path: string;
  readonly values: Table;
  readonly #lines: string[];

  constructor(path: string) {
    const text = readText(path, 'configuration');
    this.path = path;
    this.#lines = text.split(/(?<=\n)/);
    try {
      this.values = parseToml(text);
    } catch (error) {
      if (!(error instanceof TomlError)) throw error;
      // The parser's message goes on to quote the line, which may hold a password.
      const cause = error.message.split('\n')[0]?.replace('Invalid TOML document: ', '');
      throw new ConfigError(
        `${path}:${error.line}:${error.column}: not valid TOML: ${cause} (write key = "value", with text in straight quotes)`,
      );
    }
  }

  /**
   * The line that sets a key, or else its nearest parent. The parser keeps no positions, so this looks
   * for the shortest beginning of the file in which it finds the key.
   */
  lineOf(key: KeyPath): number | undefined {
    if (key.length === 0) return undefined;
    if (valueAt(this.values, key) === undefined) return this.lineOf(key.slice(0, -1));
    return 1 + bisect(this.#lines.length, (index) => valueAt(this.#through(index + 1), key) === undefined);
  }

  /** The document up to a line, and on to the end of a value that spans it. */
  #through(line: number): Table {
    for (let end = line; end < this.#lines.length; end++) {
      try {
        return parseToml(this.#lines.slice(0, end).join(''));
      } catch {}
    }
    return this.values;
  }
}

export function valueAt(root: unknown, key: KeyPath): unknown {
  return key.reduce<unknown>(
    (value, step) =>
      typeof value === 'object' && value !== null && Object.hasOwn(value, step)
        ? (value as Record<PropertyKey, unknown>)[step]
        : undefined,
    root,
  );
}
