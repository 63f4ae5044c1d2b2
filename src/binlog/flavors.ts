import type { Flavor, FlavorName } from './flavor.ts';
import { mariadb } from './mariadb/flavor.ts';
import { mysql } from './mysql/flavor.ts';

export const flavors: Readonly<Record<FlavorName, Flavor>> = { mysql, mariadb };

/** From a server's version string, as in its greeting, `VERSION()` or a format description. */
export function flavorOf(version: string): Flavor {
  return /mariadb/i.test(version) ? mariadb : mysql;
}
