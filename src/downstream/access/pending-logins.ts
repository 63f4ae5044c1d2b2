/** The places for connections that have not yet logged in, shared fairly so that one address cannot hold them all. */
export class PendingLogins<Connection> {
  readonly #byAddress = new Map<string, Set<Connection>>();
  readonly #capacity: number;
  #size = 0;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  /** Returns the connection that must go when all places are taken: this one, or the oldest of a busier address. */
  enter(address: string, connection: Connection): Connection | undefined {
    const own = this.#byAddress.get(address) ?? new Set();
    let displaced: Connection | undefined;
    if (this.#size >= this.#capacity) {
      let [busiestAddress, busiest] = [address, own];
      for (const entry of this.#byAddress) if (entry[1].size > busiest.size) [busiestAddress, busiest] = entry;
      [displaced] = busiest;
      if (displaced === undefined || busiest.size <= own.size + 1) return connection;
      this.leave(busiestAddress, displaced);
    }
    this.#byAddress.set(address, own.add(connection));
    this.#size++;
    return displaced;
  }

  leave(address: string, connection: Connection): void {
    const own = this.#byAddress.get(address);
    if (!own?.delete(connection)) return;
    this.#size--;
    if (own.size === 0) this.#byAddress.delete(address);
  }
}
