import { describe, expect, test } from 'vitest';
import {
  bothFlavors,
  createTable,
  insertRows,
  startForwarder,
  startRelay,
  startServer,
  until,
} from '../support/index.ts';

const DAY = 86_400;

describe.each(await bothFlavors())('the lag of a relay of %s', (kind) => {
  test('ignores back-dated and forged transactions, is zero when idle, and grows while the link is silent', async () => {
    const master = await startServer(kind);
    const commitDated = async (offset: number) => {
      await master.query(`SET TIMESTAMP = UNIX_TIMESTAMP(SYSDATE()) + ${offset}`);
      await createTable(master);
      await insertRows(master);
    };
    await commitDated(-DAY);
    const link = await startForwarder(master);
    const relay = await startRelay({ source: link });
    const lag = async (): Promise<number> => (await relay.status()).source.lagSeconds;

    for (const offset of [-DAY, DAY, -DAY, 0]) {
      await commitDated(offset);
      await relay.catchUpWith(master);
      expect(await lag()).toSatisfy((seconds: number) => seconds >= 0 && seconds < 60);
    }
    await until(async () => (await lag()) === 0);

    link.freeze();
    await until(async () => (await lag()) > 2);
    link.thaw();
    await until(async () => (await lag()) === 0);
  });
});
