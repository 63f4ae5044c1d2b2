import { expect, test } from 'vitest';
import { allKeys } from '../../src/config/keys.ts';
import { loadConfig } from '../../src/config/load.ts';
import { adapted, projectFile, scratchFile, tableRows } from '../deploy/files.ts';

const REFERENCE = 'docs/configuration.md';

test('the reference lists every key with its kind, default and meaning', () => {
  const rows = allKeys
    .filter(({ field }) => !field.secretFrom)
    .map(({ name, field }) => {
      const kind = `${field.kind.replaceAll('|', ', ')}${field.list ? ' list' : ''}`;
      const preset = JSON.stringify(field.default ?? []);
      return `| \`${name}\` | ${kind} | ${preset === '[]' ? '–' : `\`${preset}\``} | ${field.help} |`;
    });
  const [, keys = ''] = projectFile(REFERENCE).split('\n## Keys\n');
  expect(tableRows(keys)).toEqual(new Set(rows));
});

test("the reference's example loads", () => {
  const text = adapted(REFERENCE, { '/run/secrets/repl': scratchFile('repl', 'one\n') });
  const file = scratchFile('binrelay.toml', /```toml\n(.*?)```/s.exec(text)?.[1] ?? '');
  expect(loadConfig({ file, env: { REPLICA_PASSWORD: 'two' } })).toMatchObject({
    source: { url: [{ host: 'db1', password: 'one' }] },
    retention: { max_size: 500e9 },
    account: [{ user: 'replica', password: 'two' }],
  });
});
