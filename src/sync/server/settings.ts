import { flavorOf } from '../../binlog/flavors.ts';
import type { Position } from '../../binlog/position.ts';
import { statementTextSetting } from '../../binlog/rows/statement-text.ts';
import type { ServerConnection } from '../../client/connect.ts';
import { readBinlogEnd, readVariables } from '../../client/server-state.ts';
import { SyncError } from '../errors.ts';

type Variables = Readonly<Record<string, string | undefined>>;

/** Takes in log_bin and every binlog_ setting. */
const BINLOG_SETTINGS = '%bin%';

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
  demand(
    await readVariables(server, BINLOG_SETTINGS),
    wanted,
    `source ${name}`,
    'its rows and markers cannot be read safely',
  );
}

/** Looks at this very session, which keeps its values whatever happens to the global ones. */
export async function checkTargetSettings(server: ServerConnection, name: string): Promise<void> {
  const variables = await readVariables(server, BINLOG_SETTINGS, 'SESSION');
  if (variables.log_bin === 'OFF') return;
  const wanted = { binlog_format: 'ROW', [markerSetting(server)]: 'ON' };
  demand(variables, wanted, `target ${name}`, 'it would not log the marker');
}

/** The end of the binlog. */
export async function currentPosition(server: ServerConnection): Promise<Position> {
  const end = await readBinlogEnd(server);
  if (!end) throw new SyncError('SYNC_UNSAFE_SETTING', 'The source has no binlog. Set log_bin=ON.');
  return end;
}
