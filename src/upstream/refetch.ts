import { sameOrigin } from '../binlog/gtid.ts';
import { SourceError } from '../client/connect.ts';
import type { Log } from '../log/log.ts';
import type { LogFile } from '../log/log-file.ts';
import { fetchRange } from './side-dump.ts';
import { type Dial, SourceServer } from './source-server.ts';

/** Fetches part of a stored file again, to repair it. An error says by `mayHeal` whether another try could work. */
export async function* refetch(
  log: Log,
  file: LogFile,
  range: { eventStart: number; from: number; to: number },
  dialer: (signal: AbortSignal) => Dial,
): AsyncGenerator<Buffer> {
  const { origin } = log.timeline(file.timeline.number)!;
  const connections = new AbortController();
  try {
    const server = await SourceServer.inspect(dialer(connections.signal));
    let failure: unknown = new Error('the source is no longer the server that wrote it');
    for (const history of server.histories.filter((candidate) => sameOrigin(candidate.origin, origin))) {
      try {
        return yield* fetchRange(server.dialer(history), file, range);
      } catch (error) {
        failure = error;
      }
    }
    throw failure;
  } catch (error) {
    throw Object.assign(error as Error, { mayHeal: error instanceof SourceError });
  } finally {
    connections.abort();
  }
}
