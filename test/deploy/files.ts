import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { scratchDirectory } from '../support/cleanup.ts';

export const projectPath = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
export const projectFile = (path: string) => readFileSync(projectPath(path), 'utf8');

/** The table rows of a page that begin with code, without the padding that aligns them. */
export const tableRows = (text: string) => new Set(text.replace(/ +/g, ' ').match(/^\| `.*/gm));

/** A shipped example with this machine's paths and addresses in place of its own, each of which must be there. */
export function adapted(path: string, replacements: Record<string, string>): string {
  let text = projectFile(path);
  for (const [original, replacement] of Object.entries(replacements)) {
    assert(text.includes(original), `${path} no longer has ${original}`);
    text = text.replaceAll(original, replacement);
  }
  return text;
}

export function scratchFile(name: string, text: string): string {
  const path = join(scratchDirectory(), name);
  writeFileSync(path, text, { mode: 0o600 });
  return path;
}
