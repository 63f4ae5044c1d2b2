import { type PurgeRequest, UnknownPurgeTarget } from '../../log/retention/types.ts';
import type { SqlValue } from '../../sql/syntax-tree.ts';
import { SqlError } from '../../wire/replies.ts';
import { parseDateTime } from './dates.ts';
import { errors } from './errors.ts';
import type { SessionState } from './session-state.ts';

export function purgeTime(value: SqlValue, { variables }: SessionState): Date {
  const time = parseDateTime(value, variables.timeZone);
  if (!time) throw errors.wrongArguments("PURGE LOGS BEFORE; write the time as '2027-01-31 14:05:00'");
  return time.toJSDate();
}

/** Gives a warning if files were spared. */
export async function purge(request: PurgeRequest, { client, context }: SessionState): Promise<string | undefined> {
  if (client.role !== 'admin') throw errors.denied('PURGE BINARY LOGS needs an account with role = "admin"');
  try {
    const { spared } = await context.purge(request);
    return spared && `${spared.file} and the files after it were not purged: ${spared.reason}`;
  } catch (error) {
    throw error instanceof UnknownPurgeTarget ? new SqlError(error.errno, 'HY000', error.message) : error;
  }
}
