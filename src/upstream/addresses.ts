import { connect, hostAndPort, type SourceAddress } from '../client/connect.ts';
import type { Log } from '../log/log.ts';
import type { Dial } from './source-server.ts';

/** The addresses that the relay mirrors from: the configured ones, or the one that `switch-source` put in their place. */
export class Addresses {
  readonly #log: Log;
  readonly #configured: readonly SourceAddress[];
  #list: readonly SourceAddress[];
  #index = 0;

  constructor(log: Log, configured: readonly SourceAddress[]) {
    this.#log = log;
    this.#configured = this.#list = configured;
    const { switched } = log.record.value;
    if (switched?.from.join() === this.#configuredNames.join())
      this.#list = [this.withPassword(switched.to as SourceAddress)];
  }

  get #configuredNames(): string[] {
    return this.#configured.map(hostAndPort);
  }

  get current(): SourceAddress {
    return this.#list[this.#index]!;
  }

  get count(): number {
    return this.#list.length;
  }

  /** The settings name other addresses than the one in use. */
  get isSwitched(): boolean {
    return this.#list !== this.#configured;
  }

  moveOn(): void {
    this.#index = (this.#index + 1) % this.#list.length;
  }

  /** A URL without a password takes the configured one of the same user. */
  withPassword(address: SourceAddress): SourceAddress {
    return {
      ...address,
      password: address.password || (this.#configured.find(({ user }) => user === address.user)?.password ?? ''),
    };
  }

  /** Holds across restarts until the configured addresses are changed. */
  async switchTo(address: SourceAddress): Promise<void> {
    const isConfigured = address.password === this.withPassword({ ...address, password: '' }).password;
    const to = isConfigured ? { ...address, password: '' } : address;
    await this.#log.record.update(() => ({ switched: { from: this.#configuredNames, to } }));
    this.#list = [address];
    this.#index = 0;
  }

  /** Drops a switch that the settings have overtaken, so that it cannot come back if they are ever changed back. */
  async forgetOvertakenSwitch(): Promise<void> {
    if (!this.isSwitched && this.#log.record.value.switched)
      await this.#log.record.update(() => ({ switched: undefined }));
  }

  /** An address that has offered TLS once must offer it ever after. */
  dialer(address: SourceAddress, options: { compress: boolean; signal: AbortSignal }): Dial {
    const { record } = this.#log;
    const name = hostAndPort(address);
    return async () => {
      const requireTls = record.value.tlsAddresses?.includes(name) ?? false;
      const connection = await connect(address, { ...options, requireTls });
      if (connection.tls && !requireTls)
        await record.update(({ tlsAddresses = [] }) => ({ tlsAddresses: [...new Set([...tlsAddresses, name])] }));
      return connection;
    };
  }
}
