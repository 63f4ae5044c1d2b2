import { describe, expect, test } from 'vitest';
import {
  availableServers,
  createTable,
  Dump,
  littleEndian,
  RawConnection,
  startRelay,
  startServer,
} from '../support/index.ts';

const REGISTER = Buffer.concat([Buffer.of(0x15), littleEndian(77, 4), Buffer.alloc(13)]);
/** Each has a server id of its own, so that none replaces another. */
const dumpAs = (serverId: number) => Buffer.concat([Buffer.of(0x12), littleEndian(4, 6), littleEndian(serverId, 4)]);

describe.each(await availableServers('mariadb'))('%s', (kind) => {
  test('a replica whose link breaks between its opening statements is never stopped for good', async () => {
    const master = await startServer(kind);
    await createTable(master);
    const relay = await startRelay({ source: master });
    await relay.catchUpWith(master);

    // What is left of the set-up when the replica's client library has reconnected by itself.
    const errnoAfter = async (statement: string | undefined, index: number) => {
      const connection = await RawConnection.open(relay);
      if (statement) {
        await connection.execute(statement);
        connection.send(REGISTER);
        await connection.read();
      }
      connection.send(dumpAs(77 + index));
      const { events, error } = await new Dump(connection).readToEnd();
      expect(events).toEqual([]);
      return error?.errno;
    };
    const errnos = [undefined, 'SET @slave_gtid_strict_mode = 0', 'SET @mariadb_slave_capability = 4'].map(errnoAfter);
    expect(await Promise.all(errnos)).toEqual([1105, 1105, 1105]);
  });
});
