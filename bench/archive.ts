import { startHttpProxy } from '../test/log/archive/http-proxy.ts';
import { BUCKET, startMinio } from '../test/log/archive/minio.ts';
import { peakMemory, startRelay, until } from '../test/support/index.ts';
import { catchUp } from './catch-up.ts';
import { GB, interleave, MB, milliseconds } from './measure.ts';
import type { BenchRow, Result } from './row.ts';
import { CACHE_BYTES, startFilledRelay } from './site.ts';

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
      const uploadMemory = peakMemory(writer) / MB;
      await writer.stop();

      // An empty relay has no local copy and a cold cache, so every byte comes from the store.
      const endpoints = { near: minio.variables.AWS_ENDPOINT_URL, far: proxy.url };
      const { near, far } = await interleave(rounds, endpoints, async (endpoint) => {
        const env = { ...minio.variables, AWS_ENDPOINT_URL: endpoint };
        const starting = startRelay({ source: master, ...options, env });
        const startMs = await milliseconds(() => starting);
        const relay = await starting;
        await relay.catchUpWith(master);
        const figures = { ...(await catchUp(relay, [{ from }])), startMs, memory: peakMemory(relay) / MB };
        await relay.stop();
        return figures;
      });
      const higher = (work: string, unit: string, relay: number, limit: number): Result => ({
        work,
        unit,
        better: 'higher',
        relay,
        limit,
      });
      return [
        higher('1 reader from the S3 archive', 'MB/s', near.mbPerSecond, 200),
        higher(`the same, ${ADDED_LATENCY_MS} ms added to each request`, 'MB/s', far.mbPerSecond, 100),
        higher('OLTP binlog shrinks in the archive', 'times', bytes / storedBytes, 2),
        { work: 'an empty relay is ready with the archive', unit: 'ms', better: 'lower', relay: near.startMs },
        { work: '1 reader from the S3 archive, CPU', unit: 'CPU s/GB', better: 'lower', relay: near.cpuPerGb },
        {
          work: 'Peak memory with the archive',
          unit: 'MB',
          better: 'lower',
          relay: Math.max(uploadMemory, near.memory, far.memory),
          limit: (150 * 2 ** 20 + CACHE_BYTES) / MB,
        },
      ];
    },
  },
];
