// Runs `npm ci` unless node_modules already holds what package-lock.json names.
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';

const root = new URL('..', import.meta.url);
const readJson = (path) => JSON.parse(readFileSync(new URL(path, root), 'utf8'));

function isInstalled([path, { version, optional }]) {
  const manifest = `${path}/package.json`;
  if (!existsSync(new URL(manifest, root))) return optional;
  return readJson(manifest).version === version;
}

const locked = Object.entries(readJson('package-lock.json').packages).filter(([path]) => path !== '');
if (!locked.every(isInstalled)) {
  console.error('Installing dependencies with npm ci');
  const npm = spawnSync('npm', ['ci', '--include=dev', '--no-audit', '--no-fund'], { cwd: root, stdio: 'inherit' });
  process.exitCode = npm.status ?? 1;
}
