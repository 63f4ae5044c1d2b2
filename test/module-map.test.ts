import { readdirSync, readFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { dirname, join, normalize } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';

const ROOT = fileURLToPath(new URL('..', import.meta.url));
const SRC = join(ROOT, 'src');

const RELAY_MODULES = ['wire', 'binlog', 'sql', 'rules', 'log', 'client', 'upstream', 'downstream', 'sync'];
const MAY_IMPORT: Record<string, string[]> = {
  wire: [],
  binlog: [],
  sql: [],
  rules: ['binlog', 'sql'],
  log: ['binlog'],
  client: ['wire', 'binlog'],
  upstream: ['wire', 'client', 'log', 'binlog'],
  downstream: ['wire', 'binlog', 'sql', 'rules', 'log', 'client'],
  sync: ['client', 'binlog', 'rules', 'sql'],
  // Only the others' status.ts, and types.
  admin: [],
  config: RELAY_MODULES,
  cli: [...RELAY_MODULES, 'admin', 'config'],
};
const WITHOUT_IO = ['wire', 'binlog', 'sql', 'rules'];
/** These come from node:net, but only parse text. */
const ADDRESS_HELPERS = new Set(['isIP', 'SocketAddress']);

const moduleOf = (path: string) => path.split('/')[0] ?? '';

const files = readdirSync(SRC, { recursive: true, encoding: 'utf8' }).filter((path) => path.endsWith('.ts'));
const imports = files.flatMap((file) => {
  const source = readFileSync(join(SRC, file), 'utf8');
  const found = source.matchAll(
    /^(?:import|export) (type )?([\w\s,*{}]*?)from '([^']+)'|(?:\bimport|createRequire\(.*?\)(?:\.resolve)?)\('([^']+)'\)/gm,
  );
  return [...found].map(([, typeOnly, names = '', named, called]) => ({
    file,
    names: names.trim(),
    typeOnly: Boolean(typeOnly),
    target: named ?? called ?? '',
  }));
});

test('every folder of src is on the module map', () => {
  expect([...new Set(files.map(moduleOf))].sort()).toEqual(Object.keys(MAY_IMPORT).sort());
});

test('each module imports only those that the map allows', () => {
  const crossings = imports
    .filter(({ target }) => target.startsWith('.') && target.endsWith('.ts'))
    .map((entry) => ({
      ...entry,
      from: moduleOf(entry.file),
      to: moduleOf(normalize(join(dirname(entry.file), entry.target))),
    }))
    .filter(({ from, to }) => from !== to);
  expect(crossings.length).toBeGreaterThan(0);

  const forbidden = crossings.filter(({ from, to, typeOnly, target }) =>
    from === 'admin'
      ? !(typeOnly || target.endsWith('/status.ts')) || !RELAY_MODULES.includes(to)
      : !MAY_IMPORT[from]?.includes(to),
  );
  expect(forbidden.map(({ file, target }) => `${file} imports ${target}`)).toEqual([]);
});

test('the codecs and parsers use no file, socket or process', () => {
  const offenders = imports.filter(
    ({ file, target }) => WITHOUT_IO.includes(moduleOf(file)) && /^node:(fs|net|tls|https?|child_process)/.test(target),
  );
  expect(
    offenders.filter(({ names }) => names.match(/\w+/g)?.every((name) => ADDRESS_HELPERS.has(name)) !== true),
  ).toEqual([]);
});

test('package.json lists exactly the libraries that src uses', () => {
  const used = imports
    .filter(({ target }) => !target.startsWith('.') && !isBuiltin(target))
    .map(({ target }) => /^(@[^/]+\/)?[^/]+/.exec(target)?.[0]);
  const { dependencies } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  expect(new Set(used)).toEqual(new Set(Object.keys(dependencies)));
});
