/** The places for connections that have not yet logged in, shared fairly so that one address cannot hold them all. */
export class PendingLogins<Connection> {
  readonly #byAddress = new Map<string, Set<Connection>>();
  readonly #addressOf = new Map<Connection, string>();
  readonly #capacity: number;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  /**
   * Returns the connection that must go when all places are taken: this one, or the oldest of a busier address.
   * A connection that already has a place keeps it, under the new address.
   */
  enter(address: string, connection: Connection): Connection | undefined {
    this.leave(connection);
    const own = this.#byAddress.get(address) ?? new Set();
    let displaced: Connection | undefined;
    if (this.#addressOf.size >= this.#capacity) {
      let busiest = own;
      for (const held of this.#byAddress.values()) if (held.size > busiest.size) busiest = held;
      [displaced] = busiest;
      if (displaced === undefined || busiest.size <= own.size + 1) return connection;
      this.leave(displaced);
    }
    this.#byAddress.set(address, own.add(connection));
    this.#addressOf.set(connection, address);
    return displaced;
  }

  leave(connection: Connection): void {
    const address = this.#addressOf.get(connection);
    if (address === undefined) return;
    const own = this.#byAddress.get(address)!;
    this.#addressOf.delete(connection);
    own.delete(connection);
    if (own.size === 0) this.#byAddress.delete(address);
  }
}
