import type { QueryClient, QueryContext } from './query-context.ts';

/** The relay's own figures, under the names that a server gives them. */
export function statusValues(context: QueryContext, client: QueryClient): Map<string, string> {
  const connections = [...context.connections()];
  const streaming = context.sourceLink().state === 'streaming';
  const values = {
    Uptime: Math.floor(process.uptime()),
    Threads_connected: connections.length,
    Threads_running: connections.filter(({ command }) => command !== 'Sleep').length,
    Slaves_connected: connections.filter(({ command }) => command.startsWith('Binlog Dump')).length,
    Slave_running: streaming ? 'ON' : 'OFF',
    Ssl_version: client.tls?.version ?? '',
    Ssl_cipher: client.tls?.cipher ?? '',
    ...context.counters?.(),
  };
  return new Map(Object.entries(values).map(([name, value]) => [name, String(value)]));
}

/** The answer to COM_STATISTICS, which the clients' `status` command prints. */
export function statisticsLine(context: QueryContext, client: QueryClient): string {
  const values = statusValues(context, client);
  return `Uptime: ${values.get('Uptime')}  Threads: ${values.get('Threads_connected')}`;
}
