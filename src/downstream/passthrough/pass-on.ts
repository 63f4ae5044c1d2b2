import { Command, databaseName } from '../../wire/packets.ts';
import { type Reply, SqlError } from '../../wire/replies.ts';
import type { QuerySession } from '../queries/query-session.ts';
import type { PassThrough } from './pass-through.ts';

/** Never a reason to open the source connection, but the source's to answer once it is open. */
const FORWARDED_ONCE_OPEN: ReadonlySet<number | undefined> = new Set([
  Command.PING,
  Command.STMT_EXECUTE,
  Command.STMT_FETCH,
  Command.STMT_RESET,
  Command.STMT_CLOSE,
  Command.STMT_SEND_LONG_DATA,
]);

/** Serves a pass-through client's command if it concerns the source. Returns false if it is the relay's alone. */
export async function passOn(
  command: Buffer,
  source: PassThrough,
  queries: QuerySession,
  reply: (reply: Reply) => Promise<void>,
): Promise<boolean> {
  const [type] = command;
  if (type === Command.INIT_DB) {
    if (await source.forward(command)) queries.database = databaseName(command);
    return true;
  }
  let forwarded = type === Command.FIELD_LIST || (source.isOpen && FORWARDED_ONCE_OPEN.has(type));
  if (type === Command.QUERY || type === Command.STMT_PREPARE) {
    const sql = command.toString('utf8', 1);
    const route = queries.route(sql);
    if (type === Command.QUERY && (route === 'session' || route === 'database')) {
      const result = route === 'session' && source.canRemember(command) ? await attempt(queries, sql) : undefined;
      // Both sides must learn of it: the source for later queries, the relay for a dump on this connection.
      if (result) {
        source.remember(command);
        await reply(result);
      } else if (await source.forward(command)) {
        await attempt(queries, sql);
      }
      return true;
    }
    forwarded = route === 'source' || (route !== 'relay' && (source.isOpen || type === Command.STMT_PREPARE));
  }
  if (forwarded) await source.forward(command);
  return forwarded;
}

/** Undefined if the relay cannot run the statement, which the source still may. */
async function attempt(queries: QuerySession, sql: string): Promise<Reply | undefined> {
  try {
    return await queries.execute(sql);
  } catch (error) {
    if (error instanceof SqlError) return undefined;
    throw error;
  }
}
