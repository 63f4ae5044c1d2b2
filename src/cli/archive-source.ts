/** Before an empty relay takes over an archive's history, its source is asked whether that history is its own. */
import { decodeFormatDescription, type FormatDescription } from '../binlog/control-events.ts';
import { FIRST_EVENT_OFFSET } from '../binlog/event.ts';
import { flavorOf } from '../binlog/flavors.ts';
import { connect } from '../client/connect.ts';
import { readEvents } from '../client/event-reader.ts';
import type { SourceAddress } from '../client/source-url.ts';
import { foreignArchive } from '../log/archive/membership.ts';
import type { ArchivedLog } from '../log/archive/restore.ts';

const TIMEOUT_MS = 3000;

/** A source that cannot be asked is no objection: the archive is then served alone. */
export async function vouchForArchive(
  url: string,
  sources: readonly SourceAddress[],
  archived: ArchivedLog,
): Promise<void> {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const evidence = await Promise.any(sources.map((source) => objection(source, archived, signal))).catch(
    () => undefined,
  );
  if (evidence) throw foreignArchive(url, evidence);
}

async function objection(
  source: SourceAddress,
  archived: ArchivedLog,
  signal: AbortSignal,
): Promise<string | undefined> {
  const summaries = archived.timelines.flatMap(({ files }) => files.map(({ summary }) => summary));
  const newest = summaries.at(-1)!;
  const connection = await connect(source, { signal });
  const flavor = flavorOf(connection.serverVersion);
  const [row] = await connection
    .query<{ state: string }>(`SELECT @@GLOBAL.${flavor.stateVariable} AS state`)
    .finally(() => connection.destroy());
  if (flavor.name !== archived.source.flavor)
    return `it is from ${archived.source.version}, and the source runs ${connection.serverVersion}`;

  // Server ids, file names and MariaDB's GTIDs repeat between clusters; the first event of a file does not.
  let namesake: string | undefined;
  for (const wanted of [newest.name, '']) {
    const head = await headOf(source, wanted, signal).catch(() => undefined);
    for (const { name, format } of summaries) {
      if (name !== head?.file) continue;
      const { identity, serverId } = decodeFormatDescription(Buffer.from(format, 'base64'));
      if (identity === head.format.identity) return undefined;
      if (serverId === head.format.serverId) namesake = name;
    }
  }
  if (namesake) return `the source's ${namesake} is another file than the archived one`;
  const end = flavor.parseState(newest.endState);
  const isUnrelated = !end.isEmpty && end.intersect(flavor.parseState(row!.state)).isEmpty;
  return isUnrelated ? 'the source has none of its transactions' : undefined;
}

/** The empty name asks for the oldest file. */
async function headOf(
  source: SourceAddress,
  file: string,
  signal: AbortSignal,
): Promise<{ file: string; format: FormatDescription } | undefined> {
  const connection = await connect(source, { signal });
  for await (const batch of readEvents(connection, { position: { file, offset: FIRST_EVENT_OFFSET }, serverId: 0 }))
    return batch;
  return undefined;
}
