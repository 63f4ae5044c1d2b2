import { randomUUID } from 'node:crypto';
import { DateTime, FixedOffsetZone } from 'luxon';
import type { SqlValue } from '../../sql/syntax-tree.ts';
import { ColumnType } from '../../wire/replies.ts';
import { formatDateTime, parseDateTime } from './dates.ts';
import { MARIADB_FUNCTIONS, MYSQL_FUNCTIONS } from './gtid-functions.ts';
import { fromBoolean, isTrue, toInteger } from './operators.ts';
import type { SessionState, SqlFunction } from './session-state.ts';

function constant(compute: (session: SessionState) => SqlValue): SqlFunction {
  return { arity: [0, 0], compute: (_, session) => compute(session) };
}

/** NULL among the arguments gives NULL. */
function onText(arity: [number, number], compute: (...texts: string[]) => SqlValue): SqlFunction {
  return { arity, compute: (values) => (values.includes(null) ? null : compute(...values.map(String))) };
}

const now: SqlFunction = {
  arity: [0, 1],
  type: ColumnType.DATETIME,
  compute: (_, { variables }) => formatDateTime(DateTime.now().setZone(variables.timeZone)),
};
const today = constant(({ variables }) => DateTime.now().setZone(variables.timeZone).toISODate());
const user = constant(({ client }) => `${client.user}@${client.host}`);
const database = constant((session) => session.database ?? null);
const firstPresent = (values: SqlValue[]): SqlValue => values.find((value) => value !== null) ?? null;

const COMMON_FUNCTIONS: Record<string, SqlFunction> = {
  VERSION: constant(({ variables }) => variables.select('version', 'global')),
  CONNECTION_ID: constant(({ client }) => BigInt(client.id)),
  DATABASE: database,
  SCHEMA: database,
  USER: user,
  SESSION_USER: user,
  SYSTEM_USER: user,
  CURRENT_USER: constant(({ client }) => `${client.user}@%`),
  UUID: constant(() => randomUUID()),

  NOW: now,
  SYSDATE: now,
  CURRENT_TIMESTAMP: now,
  CURDATE: today,
  CURRENT_DATE: today,
  UTC_TIMESTAMP: { arity: [0, 1], type: ColumnType.DATETIME, compute: () => formatDateTime(DateTime.utc()) },
  UNIX_TIMESTAMP: {
    arity: [0, 1],
    compute: ([text], { variables }) => {
      const time = text === undefined ? DateTime.now() : parseDateTime(text, variables.timeZone);
      return time ? BigInt(time.toUnixInteger()) : null;
    },
  },
  FROM_UNIXTIME: {
    arity: [1, 1],
    type: ColumnType.DATETIME,
    compute: ([seconds = null], { variables }) =>
      seconds === null
        ? null
        : formatDateTime(DateTime.fromSeconds(Number(toInteger(seconds)), { zone: variables.timeZone })),
  },
  TIMEDIFF: onText([2, 2], (...texts) => {
    const [later, earlier] = texts.map((text) => parseDateTime(text, FixedOffsetZone.utcInstance));
    if (!later || !earlier) return null;
    return later < earlier ? `-${earlier.diff(later).toFormat('hh:mm:ss')}` : later.diff(earlier).toFormat('hh:mm:ss');
  }),

  IF: { arity: [3, 3], compute: ([test = null, yes = null, no = null]) => (isTrue(test) ? yes : no) },
  IFNULL: { arity: [2, 2], compute: firstPresent },
  COALESCE: { arity: [1, Infinity], compute: firstPresent },
  ISNULL: { arity: [1, 1], compute: ([value]) => fromBoolean(value === null) },

  CONCAT: onText([1, Infinity], (...texts) => texts.join('')),
  LOWER: onText([1, 1], (text) => text.toLowerCase()),
  UPPER: onText([1, 1], (text) => text.toUpperCase()),
  LENGTH: onText([1, 1], (text) => BigInt(Buffer.byteLength(text))),
  REPLACE: {
    arity: [3, 3],
    compute: (values, _, spend) => {
      if (values.includes(null)) return null;
      const [text = '', from = '', to = ''] = values.map(String);
      const pieces = from === '' ? [text] : text.split(from);
      spend(pieces.length * to.length);
      return pieces.join(to);
    },
  },
};

const BY_FLAVOR = {
  mariadb: new Map(Object.entries({ ...COMMON_FUNCTIONS, ...MARIADB_FUNCTIONS })),
  mysql: new Map(Object.entries({ ...COMMON_FUNCTIONS, ...MYSQL_FUNCTIONS })),
};

export function findFunction(name: string, { server }: SessionState): SqlFunction | undefined {
  return BY_FLAVOR[server.mariadb ? 'mariadb' : 'mysql'].get(name);
}
