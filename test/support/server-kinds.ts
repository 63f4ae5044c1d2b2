import { existsSync } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { generate } from 'selfsigned';
import { cachedDirectory, needProgram, type Program, requireProgram, unpackDebian } from './programs.ts';
import { runOk } from './run.ts';

export const SERVER_KINDS = ['mariadb', 'mysql-8.0', 'mysql-8.4', 'mysql-9.6'] as const;
export type ServerKind = (typeof SERVER_KINDS)[number];

// These packages hold the programs but, unlike mariadb-server, no system service.
const MARIADB_PACKAGES = ['mariadb-server-core', 'mariadb-client'];

function mysql(release: string): Program {
  return {
    command: 'mysqld',
    name: `mysql-${release}`,
    conda: [`mysql-server=${release}`, `mysql-client=${release}`],
    version: new RegExp(`Ver ${release.slice(0, 4).replaceAll('.', '\\.')}`),
  };
}

const SERVERS: Record<ServerKind, Program> = {
  mariadb: { command: 'mariadbd', debian: MARIADB_PACKAGES },
  'mysql-8.0': mysql('8.0.33'),
  'mysql-8.4': mysql('8.4.2'),
  'mysql-9.6': mysql('9.6.0'),
};

/** Those of the kinds (default: all) that are installed or can be. TEST_SERVERS, a comma list, narrows them. */
export async function availableServers(...kinds: ServerKind[]): Promise<ServerKind[]> {
  const chosen = process.env.TEST_SERVERS?.split(',').map((kind) => kind.trim());
  const available: ServerKind[] = [];
  for (const kind of kinds.length > 0 ? kinds : SERVER_KINDS) {
    if ((chosen?.includes(kind) ?? true) && (await needProgram(SERVERS[kind]))) available.push(kind);
  }
  return available;
}

/** One server of each flavour. */
export const bothFlavors = () => availableServers('mariadb', 'mysql-8.4');

export function parseServerKind(text: string): ServerKind {
  const name = text.trim().toLowerCase();
  const kind = name === 'mysql' ? 'mysql-8.4' : SERVER_KINDS.find((known) => known === name);
  if (!kind) throw new Error(`There is no server "${text}"; choose from ${SERVER_KINDS.join(', ')}`);
  return kind;
}

/** The named kind or, without a name, MariaDB if it can be had and MySQL otherwise. */
export async function firstAvailableServer(name?: string): Promise<ServerKind> {
  if (name) return parseServerKind(name);
  for (const kind of ['mariadb', 'mysql-8.4'] as const) if (await needProgram(SERVERS[kind])) return kind;
  throw new Error('No server could be installed; install MariaDB, or micromamba so that MySQL can be');
}

export const serverProgram = (kind: ServerKind) => requireProgram(SERVERS[kind]);

/** The value for --plugin-dir that gives MariaDB its optional plugins, such as auth_ed25519 and file_key_management. */
export async function mariadbPluginDirectory(): Promise<string> {
  const installed = join(dirname(await serverProgram('mariadb')), '../lib/mysql/plugin');
  if (existsSync(join(installed, 'auth_ed25519.so'))) return installed;
  return join(await unpackDebian('mariadb-server'), 'usr/lib/mysql/plugin');
}

const TOOLS = {
  client: { mariadb: 'mariadb', mysql: 'mysql' },
  binlog: { mariadb: 'mariadb-binlog', mysql: 'mysqlbinlog' },
  dump: { mariadb: 'mariadb-dump', mysql: 'mysqldump' },
  admin: { mariadb: 'mariadb-admin', mysql: 'mysqladmin' },
};

/** The path of a command-line tool that belongs to a server. */
export async function toolOf(kind: ServerKind, tool: keyof typeof TOOLS): Promise<string> {
  if (kind === 'mariadb') return requireProgram({ command: TOOLS[tool].mariadb, debian: MARIADB_PACKAGES });
  return join(dirname(await serverProgram(kind)), '..', 'bin', TOOLS[tool].mysql);
}

/** Small and without fsync, but every commit reaches the kernel, so that a killed server loses none. */
export function storageFlags(kind: ServerKind): string[] {
  return [
    ...(process.getuid?.() === 0 ? ['--user=root'] : []),
    '--innodb-buffer-pool-size=64M',
    '--innodb-flush-log-at-trx-commit=2',
    '--innodb-flush-method=nosync',
    '--innodb-use-native-aio=0',
    '--innodb-doublewrite=OFF',
    kind === 'mariadb' ? '--innodb-log-file-size=32M' : '--innodb-redo-log-capacity=32M',
  ];
}

async function writeCertificate(directory: string): Promise<void> {
  const altNames = [
    { type: 2 as const, value: 'localhost' },
    { type: 7 as const, ip: '127.0.0.1' },
  ];
  const pems = await generate([{ name: 'commonName', value: 'localhost' }], {
    algorithm: 'sha256',
    notAfterDate: new Date(Date.now() + 3650 * 86_400_000),
    extensions: [{ name: 'subjectAltName', altNames }],
  });
  await writeFile(join(directory, 'server-cert.pem'), pems.cert);
  await writeFile(join(directory, 'server-key.pem'), pems.private);
}

/** An initialised data directory to copy, made once for each server release. */
export async function dataTemplate(kind: ServerKind): Promise<string> {
  const program = await serverProgram(kind);
  const release = /Ver ([\d.]+)/.exec(await runOk(program, ['--version']))?.[1];
  return cachedDirectory('templates', `${kind}-${release}`, async (path) => {
    await mkdir(path);
    const flags = ['--no-defaults', ...storageFlags(kind), `--datadir=${path}`];
    if (kind === 'mariadb') {
      const install = await requireProgram({ command: 'mariadb-install-db', debian: MARIADB_PACKAGES });
      await runOk(install, [...flags, '--skip-test-db', '--auth-root-authentication-method=normal']);
      await writeCertificate(path);
    } else {
      await runOk(program, [...flags, '--initialize-insecure', '--skip-log-bin']);
      await rm(join(path, 'auto.cnf')); // Or all copies would share one server_uuid.
    }
  });
}
