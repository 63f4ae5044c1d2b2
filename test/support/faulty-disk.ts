import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchDirectory } from './cleanup.ts';
import { discardUnsynced } from './disk-journal.ts';
import type { Relay, RelayOptions } from './relay.ts';

const PRELOAD = new URL('faulty-disk-preload.ts', import.meta.url).href;
const TYPESCRIPT_LOADER = new URL('../../node_modules/tsx/dist/esm/index.mjs', import.meta.url).href;

/** A disk that can fill up, fail and lose power. Give `relayOptions` to one relay from its first start on. */
export class FaultyDisk {
  readonly #control = scratchDirectory('disk');
  readonly relayOptions: RelayOptions = {
    nodeFlags: ['--import', TYPESCRIPT_LOADER, '--import', PRELOAD],
    env: { TEST_DISK_CONTROL: this.#control },
  };

  constructor() {
    writeFileSync(join(this.#control, 'journal'), '');
    this.heal();
  }

  /** From now on every such call fails. A failing write gets half of its bytes out first. */
  fail(operation: 'write' | 'sync', code: 'ENOSPC' | 'EIO'): void {
    this.#setFault(`${operation} ${code}`);
  }

  heal(): void {
    this.#setFault('');
  }

  #setFault(fault: string): void {
    writeFileSync(join(this.#control, 'next'), fault);
    renameSync(join(this.#control, 'next'), join(this.#control, 'fault'));
  }

  /** Kills the relay and leaves on the disk only what it had synced. */
  async losePower(relay: Relay): Promise<void> {
    await relay.crash();
    discardUnsynced(join(this.#control, 'journal'));
  }
}
