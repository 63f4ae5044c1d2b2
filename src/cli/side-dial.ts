import { connect, hostAndPort, type SourceAddress } from '../client/connect.ts';
import type { Config } from '../config/schema.ts';
import type { Log } from '../log/log.ts';
import { Addresses } from '../upstream/addresses.ts';
import type { Dial } from '../upstream/source-server.ts';

/** The configured sources, or the one that `switch-source` has put in their place. */
export function sourcesInUse({ source }: Config, log: Log | undefined): SourceAddress[] {
  const addresses = log && new Addresses(log, source.url);
  return addresses?.isSwitched ? [addresses.current] : source.url;
}

/** Connects as the relay would, but leaves no note in its store. Aborting the signal closes every connection. */
export function sideDial(
  address: SourceAddress,
  { compress }: Config,
  log: Log | undefined,
  signal: AbortSignal,
): Dial {
  const requireTls = log?.record.value.tlsAddresses?.includes(hostAndPort(address));
  return () => connect(address, { compress, requireTls, signal });
}
