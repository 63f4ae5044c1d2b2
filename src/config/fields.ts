/** The kinds of setting. Each takes a TOML value or the text of a flag or variable, and reads both alike. */
import { z } from 'zod';
import { parseEndpoint } from './endpoint.ts';
import { InvalidValue, parseDuration, parseInteger, parseRate, parseSize, parseSwitch } from './quantities.ts';

export { InvalidValue };

export interface FieldInfo {
  /** The placeholder in help texts. Values of `path` are resolved, and `secret` gains `_file` and `_env` forms. */
  kind: string;
  list?: boolean;
}

export const fieldInfo = z.registry<FieldInfo>();

const NO_LIMIT = /^(0+\s*[a-z/%]*|off|none|never|unlimited|false)$/i;

export function field<T>(kind: string, parse: (text: string) => T): z.ZodType<T> {
  const schema = z.unknown().transform((value, context) => {
    try {
      if (value === undefined) throw new InvalidValue('is required');
      if (typeof value === 'object') throw new InvalidValue('takes a single value, such as a text in quotes');
      return parse(String(value as string).trim());
    } catch (error) {
      if (!(error instanceof InvalidValue || (error instanceof Error && 'code' in error))) throw error;
      context.addIssue({ code: 'custom', message: error.message });
      return z.NEVER;
    }
  });
  fieldInfo.add(schema, { kind });
  return schema;
}

/** One value stands for a list of one. */
export function list<T>(item: z.ZodType<T>): z.ZodType<T[]> {
  const schema = z.preprocess((value) => (Array.isArray(value) ? value : [value]), z.array(item));
  fieldInfo.add(schema, { kind: fieldInfo.get(item)?.kind ?? 'text', list: true });
  return schema;
}

function nonEmpty(value: string): string {
  if (value === '') throw new InvalidValue('is empty');
  return value;
}

function within(value: number, least: number, most: number, range: string): number {
  if (value < least || value > most) throw new InvalidValue(`must be ${range}`);
  return value;
}

/** As in MySQL, a limit of 0 is no limit: it must never be read as "keep nothing". */
const limit = (kind: string, parse: (text: string) => number): z.ZodType<number | undefined> =>
  field(kind, (value) => (NO_LIMIT.test(value) ? undefined : parse(value)));

export const text = field('text', nonEmpty);
export const path = field('path', nonEmpty);
export const toggle = field('switch', parseSwitch);
export const size = field('size', (value) => within(parseSize(value), 1024, Number.MAX_SAFE_INTEGER, 'at least 1KiB'));
// Timers overflow at 24 days, and then fire at once.
export const timeout = field('duration', (value) => within(parseDuration(value), 1, 2 ** 31 - 1, 'from 1ms to 24d'));
export const duration = field('duration', parseDuration);
export const sizeLimit = limit('size', parseSize);
export const ageLimit = limit('duration', parseDuration);
export const rateLimit = limit('rate', parseRate);

export const secret = z.string('must be a text in quotes').min(1, 'is empty').register(fieldInfo, { kind: 'secret' });

/** It travels in an HTTP header, which cannot carry every character. */
export const token = z
  .string('must be a text in quotes')
  .trim()
  .regex(/^[!-~]+$/, 'must be ASCII with no spaces; make one with: openssl rand -hex 32')
  .register(fieldInfo, { kind: 'secret' });

export const integer = (least: number, most: number): z.ZodType<number> =>
  field('number', (value) => parseInteger(value, least, most));

export const matching = (pattern: RegExp, expected: string): z.ZodType<string> =>
  field('text', (value) => {
    if (!pattern.test(value)) throw new InvalidValue(`"${value}" is not ${expected}`);
    return value;
  });

export const endpoint = (defaultPort: number): z.ZodType<ReturnType<typeof parseEndpoint>> =>
  field('host:port', (value) => parseEndpoint(value, defaultPort));

export function choice<const T extends string>(...choices: T[]): z.ZodType<T> {
  const plain = (word: string): string => word.toLowerCase().replaceAll('_', '-');
  return field(choices.join('|'), (value) => {
    const chosen = choices.find((candidate) => plain(candidate) === plain(value));
    if (!chosen) throw new InvalidValue(`"${value}" is not one of ${choices.join(', ')}`);
    return chosen;
  });
}

export const names = z
  .record(z.string(), z.string('must be a name in quotes; put a key with dots in quotes too: "shop.orders" = "..."'), {
    error: 'must be a table of names, such as { "old" = "new" }',
  })
  .register(fieldInfo, { kind: 'table' });

/** A check that two keys of a section are given both or not at all. */
export function together(first: string, second: string) {
  return (section: Record<string, unknown>, context: z.RefinementCtx): void => {
    const [given, missing] = section[first] === undefined ? [second, first] : [first, second];
    if (section[given] !== undefined && section[missing] === undefined) {
      context.addIssue({ code: 'custom', path: [given], message: `needs ${missing} too` });
    }
  };
}
