import { startHttpProxy } from '../test/log/archive/http-proxy.ts';
import { BUCKET, startMinio } from '../test/log/archive/minio.ts';
import { startRelay, until } from '../test/support/index.ts';
import { catchUp } from './catch-up.ts';
import { GB, median, milliseconds } from './measure.ts';
import type { BenchRow, Result } from './row.ts';
import { startFilledRelay } from './site.ts';

const ADDED_LATENCY_MS = 30;

export const archiveRows: BenchRow[] = [
  {
    name: 'archive',
    usesSite: true,
    async run({ site: { master, history }, rounds, scale }) {
      const minio = await startMinio();
      const proxy = await startHttpProxy(minio.port);
      proxy.fault = () => ({ delayMs: ADDED_LATENCY_MS });
      const options = { config: { archive: { url: `s3://${BUCKET}/bench` } }, env: minio.variables };
      const { from } = history.tail(Math.min(history.bytes, 0.6 * GB * scale));
      const writer = await startFilledRelay(master, { ...options, flags: ['--start', from.file] });
      await until(async () => (await writer.status()).archive.backlogFiles === 0, { timeoutMs: 600_000 });
      const { bytes, storedBytes } = (await writer.status()).archive;
      await writer.stop();

      // An empty relay has no local copy and a cold cache, so every byte comes from the store.
      const starts: number[] = [];
      async function speed(endpoint: string): Promise<number> {
        const speeds: number[] = [];
        for (let round = 0; round < rounds; round++) {
          const env = { ...minio.variables, AWS_ENDPOINT_URL: endpoint };
          const starting = startRelay({ source: master, ...options, env });
          starts.push(await milliseconds(() => starting));
          const relay = await starting;
          await relay.catchUpWith(master);
          speeds.push((await catchUp(relay, [{ from }])).mbPerSecond);
          await relay.stop();
        }
        return median(speeds);
      }
      const higher = (work: string, unit: string, relay: number, limit: number): Result => ({
        work,
        unit,
        better: 'higher',
        relay,
        limit,
      });
      return [
        higher('1 reader from the S3 archive', 'MB/s', await speed(minio.variables.AWS_ENDPOINT_URL), 200),
        higher(`the same, ${ADDED_LATENCY_MS} ms added to each request`, 'MB/s', await speed(proxy.url), 100),
        higher('OLTP binlog shrinks in the archive', 'times', bytes / storedBytes, 2),
        { work: 'an empty relay is ready with the archive', unit: 'ms', better: 'lower', relay: median(starts) },
      ];
    },
  },
];
