import { appendFileSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { tryLock } from 'fs-native-extensions';
import { runOk } from './run.ts';
import { until } from './until.ts';

export const CACHE = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'binrelay');

export interface Program {
  /** The executable's name. */
  command: string;
  /** Debian packages that provide it. */
  debian?: string[];
  /** conda-forge packages that provide it, with versions where they matter. */
  conda?: string[];
  /** The folder of its conda environment in the cache, and its name in messages. The default is the command. */
  name?: string;
  /** What `--version` must print for a copy on the PATH to count. */
  version?: RegExp;
}

/** Runs the work while no other process holds the lock of that name. */
async function exclusively<T>(name: string, work: () => Promise<T>): Promise<T> {
  mkdirSync(CACHE, { recursive: true });
  const file = await open(join(CACHE, `${name}.lock`), 'a+');
  try {
    await until(() => tryLock(file.fd), { timeoutMs: 30 * 60_000, what: `another process to finish with ${name}` });
    return await work();
  } finally {
    await file.close();
  }
}

/** A directory in the cache that is filled once, however many processes ask for it together. */
export async function cachedDirectory(kind: string, name: string, fill: (path: string) => Promise<unknown>) {
  const path = join(CACHE, kind, name);
  const marker = join(path, '.installed');
  if (existsSync(marker)) return path;
  await exclusively(`${kind}-${name}`, async () => {
    if (existsSync(marker)) return;
    rmSync(path, { recursive: true, force: true });
    mkdirSync(join(CACHE, kind), { recursive: true });
    await fill(path);
    writeFileSync(marker, '');
  });
  return path;
}

async function findInstalled({ command, version }: Program): Promise<string | undefined> {
  for (const directory of [...(process.env.PATH ?? '').split(delimiter), '/usr/sbin', '/usr/local/sbin']) {
    const path = join(directory, command);
    if (existsSync(path) && (!version || version.test(await runOk(path, ['--version'])))) return path;
  }
  return undefined;
}

async function installFromDebian(program: Program, packages: string[]): Promise<string> {
  if (!(await findInstalled({ command: 'apt-get' }))) throw new Error('apt-get is not available');
  const asRoot = process.getuid?.() === 0 ? [] : ['sudo', '-n'];
  // The last two keep a package's service from being started.
  const settings = ['DEBIAN_FRONTEND=noninteractive', 'SYSTEMD_OFFLINE=1', 'RUNLEVEL=1'];
  const apt = (...args: string[]) =>
    runOk('env', [...asRoot, 'env', ...settings, 'apt-get', '-qy', '-oDPkg::Lock::Timeout=600', ...args]);
  return exclusively('apt', async () => {
    if (!(await findInstalled(program))) {
      console.error(`Installing ${packages.join(', ')} with apt-get`);
      const install = () => apt('install', '--no-install-recommends', ...packages);
      await install().catch(() => apt('update').then(install));
    }
    const path = await findInstalled(program);
    if (!path) throw new Error(`${packages.join(', ')} did not provide ${program.command}`);
    return path;
  });
}

async function installFromConda({ command, name = command }: Program, packages: string[]): Promise<string> {
  const prefix = await cachedDirectory('programs', name, async (path) => {
    const conda = (await findInstalled({ command: 'micromamba' })) ?? (await findInstalled({ command: 'conda' }));
    if (!conda) throw new Error('neither micromamba nor conda is on the PATH');
    console.error(`Installing ${packages.join(', ')} from conda-forge into ${path}`);
    await runOk(conda, ['create', '-qy', '-p', path, '--override-channels', '-c', 'conda-forge', ...packages]);
  });
  return join(prefix, 'bin', command);
}

/** Unpacks a Debian package into the cache without installing it, for packages that would bring a system service. */
export function unpackDebian(name: string): Promise<string> {
  return cachedDirectory('programs', `debian-${name}`, async (path) => {
    console.error(`Unpacking Debian's ${name} into ${path}`);
    mkdirSync(path);
    await runOk('sh', ['-ec', 'apt-get -q download "$0"; dpkg-deb -x ./*.deb .; rm ./*.deb', name], { cwd: path });
  });
}

/** The path of a program, installed first if need be. Throws if it cannot be had. */
export async function requireProgram(program: Program): Promise<string> {
  const installed = await findInstalled(program);
  if (installed) return installed;
  const reasons: string[] = [];
  for (const [packages, install] of [
    [program.debian, installFromDebian],
    [program.conda, installFromConda],
  ] as const) {
    try {
      if (packages) return await install(program, packages);
    } catch (error) {
      reasons.push((error as Error).message.split('\n').at(-1) ?? '');
    }
  }
  throw new Error(`${program.name ?? program.command} is not installed and cannot be: ${reasons.join('; ')}`);
}

/** Like `requireProgram`, but a program that cannot be had is reported as left out. With CI=true that is an error. */
export async function needProgram(program: Program): Promise<string | undefined> {
  if (leftOut().some((line) => line.startsWith(`${program.name ?? program.command} `))) return undefined;
  try {
    return await requireProgram(program);
  } catch (error) {
    if (process.env.CI === 'true') throw error;
    const { message } = error as Error;
    if (process.env.TEST_LEFT_OUT_FILE) appendFileSync(process.env.TEST_LEFT_OUT_FILE, `${message}\n`);
    else console.error(`Left out: ${message}`);
    return undefined;
  }
}

/** The programs that this test run has had to do without, each with the reason. */
export function leftOut(): string[] {
  const file = process.env.TEST_LEFT_OUT_FILE;
  return file && existsSync(file) ? [...new Set(readFileSync(file, 'utf8').trim().split('\n'))] : [];
}
