import { flavorOf } from '../../binlog/flavors.ts';
import type { Position } from '../../binlog/position.ts';
import { statementTextSetting } from '../../binlog/rows/statement-text.ts';
import type { ServerConnection } from '../../client/connect.ts';
import { SyncError } from '../errors.ts';

type Variables = Readonly<Record<string, string | undefined>>;

const NAMES = [
  'log_bin',
  'binlog_format',
  'binlog_row_image',
  'binlog_row_metadata',
  'binlog_rows_query_log_events',
  'binlog_annotate_row_events',
];

async function readVariables(server: ServerConnection, scope: 'GLOBAL' | 'SESSION'): Promise<Variables> {
  const sql = `SHOW ${scope} VARIABLES WHERE Variable_name IN (${NAMES.map((name) => `'${name}'`).join()})`;
  const rows = await server.query(sql);
  return Object.fromEntries(
    rows.map((row) => [String(row.Variable_name).toLowerCase(), String(row.Value).toUpperCase()]),
  );
}

function demand(variables: Variables, wanted: Record<string, string>, server: string, why: string): void {
  const wrong = Object.entries(wanted).filter(([name, value]) => variables[name] !== value);
  if (wrong.length === 0) return;
  const found = wrong.map(([name]) => `${name}=${variables[name] ?? '(unknown)'}`).join(', ');
  const remedy = wrong.map(([name, value]) => `${name}=${value}`).join(', ');
  throw new SyncError('SYNC_UNSAFE_SETTING', `The ${server} has ${found}, so ${why}. Set ${remedy}.`);
}

const markerSetting = (server: ServerConnection): string => statementTextSetting(flavorOf(server.serverVersion).name);

export async function checkSourceSettings(server: ServerConnection, name: string): Promise<void> {
  const wanted = {
    log_bin: 'ON',
    binlog_format: 'ROW',
    binlog_row_image: 'FULL',
    binlog_row_metadata: 'FULL',
    [markerSetting(server)]: 'ON',
  };
  demand(await readVariables(server, 'GLOBAL'), wanted, `source ${name}`, 'its rows and markers cannot be read safely');
}

/** Looks at this very session, which keeps its values whatever happens to the global ones. */
export async function checkTargetSettings(server: ServerConnection, name: string): Promise<void> {
  const variables = await readVariables(server, 'SESSION');
  if (variables.log_bin === 'OFF') return;
  const wanted = { binlog_format: 'ROW', [markerSetting(server)]: 'ON' };
  demand(variables, wanted, `target ${name}`, 'it would not log the marker');
}

/** The end of the binlog. */
export async function currentPosition(server: ServerConnection): Promise<Position> {
  const [major = 0, minor = 0] = server.serverVersion.split('.').map(Number);
  const renamed = flavorOf(server.serverVersion).name === 'mysql' && major * 100 + minor >= 802;
  const [row] = await server.query(`SHOW ${renamed ? 'BINARY LOG' : 'MASTER'} STATUS`);
  if (!row) throw new SyncError('SYNC_UNSAFE_SETTING', 'The source has no binlog. Set log_bin=ON.');
  return { file: String(row.File), offset: Number(String(row.Position)) };
}
