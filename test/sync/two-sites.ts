import { beforeAll } from 'vitest';
import { availableServers, bothFlavors, type Server, type ServerKind } from '../support/index.ts';
import { startSite } from '../support/sync.ts';
import { fresh } from './in-process.ts';

/** One of each flavour, unless TEST_SERVERS names others. */
export const SITE_KINDS = await (process.env.TEST_SERVERS ? availableServers() : bothFlavors());

/** The two servers of the suite that is running. Its tests share them, each in a database of its own. */
export let a: Server;
export let b: Server;

export function useTwoSites(kind: ServerKind): void {
  beforeAll(async () => {
    [a, b] = await Promise.all([startSite(kind), startSite(kind)]);
    return () => Promise.all([a.crash(), b.crash()]);
  });
}

/** Makes a database on both sites, and makes it the default one. */
export async function database(...statements: string[]): Promise<string> {
  const d = fresh();
  await Promise.all([a, b].map((site) => site.run(`CREATE DATABASE ${d}`, `USE ${d}`, ...statements)));
  return d;
}

export const simpleTable = () =>
  database('CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(20))', "INSERT INTO t VALUES (1, 'one')");

export const rows = async (site: Server, table = 't') =>
  (await site.query(`SELECT * FROM ${table} ORDER BY 1, 2`)).map((row) => Object.values(row).join());

export const checksums = async (site: Server, d: string) =>
  Object.fromEntries(Object.entries(await site.checksums()).filter(([name]) => name.startsWith(`${d}.`)));
