import { setTimeout } from 'node:timers/promises';
import type { AdminClient } from '../../admin/client.ts';
import { AdminError } from '../../admin/errors.ts';
import type { Config } from '../../config/schema.ts';
import { Exit } from '../exit-codes.ts';
import { print, printable, printJson } from '../output.ts';
import { adminClient } from '../relay-client.ts';
import { untilStopped } from '../signals.ts';
import { formatStatus, isHealthy } from '../status-report.ts';

const WATCH_INTERVAL_MS = 1000;
const CLEAR_SCREEN = '\u001b[H\u001b[J';

export async function run(config: Config, { json, watch }: { json?: boolean; watch?: boolean }): Promise<number> {
  const client = await adminClient(config);
  const status = await client.status();
  if (watch) {
    await Promise.race([keepShowing(client, json), untilStopped()]);
    return Exit.ok;
  }
  if (json) printJson(status);
  else print(formatStatus(status));
  return isHealthy(status) ? Exit.ok : Exit.failed;
}

async function keepShowing(client: AdminClient, json = false): Promise<never> {
  const show = json ? (line: string) => process.stdout.write(`${line}\n`) : redraw;
  for (;;) {
    try {
      show((json ? JSON.stringify : formatStatus)(await client.status()));
    } catch (error) {
      // A relay that is restarting is worth watching.
      if (!(error instanceof AdminError)) throw error;
      show(json ? JSON.stringify({ code: error.code, message: error.message }) : error.message);
    }
    await setTimeout(WATCH_INTERVAL_MS);
  }
}

function redraw(text: string): void {
  const { isTTY, rows, columns } = process.stdout;
  if (!isTTY) return print(text, '');
  const lines = printable(text).split('\n');
  const room = (rows || 24) - 1;
  if (lines.length > room) lines.splice(room - 1, Infinity, `... and ${lines.length - room + 1} more lines`);
  process.stdout.write(`${CLEAR_SCREEN}${lines.map((line) => line.slice(0, columns || 80)).join('\n')}\n`);
}
