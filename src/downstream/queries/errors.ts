import { SqlError } from '../../wire/replies.ts';

/** Names come from the client and may be of any length. */
const brief = (text: string): string => text.slice(0, 128);

/** Errors under the numbers and SQLSTATEs that a real server gives them. */
export const errors = {
  unknownColumn: (name: string) => new SqlError(1054, '42S22', `Unknown column '${brief(name)}'`),
  notReady: () => new SqlError(1053, '08S01', 'The relay has not reached its source yet; try again shortly'),
  syntax: (detail: string) =>
    new SqlError(1064, '42000', `You have an error in your SQL syntax, or binrelay does not support it: ${detail}`),
  emptyQuery: () => new SqlError(1065, '42000', 'Query was empty'),
  unknownThread: (id: bigint) => new SqlError(1094, 'HY000', `Unknown thread id: ${id}`),
  notOwner: (id: bigint) => new SqlError(1095, 'HY000', `You are not owner of thread ${id}`),
  wrongDatabaseName: (name: string) => new SqlError(1102, '42000', `Incorrect database name '${brief(name)}'`),
  unknownVariable: (name: string) => new SqlError(1193, 'HY000', `Unknown system variable '${brief(name)}'`),
  wrongArguments: (detail: string) => new SqlError(1210, 'HY000', `Incorrect arguments to ${detail}`),
  commandFailed: (command: string, cause: string) =>
    new SqlError(1220, 'HY000', `Error when executing command ${command}: ${cause}`),
  limit: (detail: string) => new SqlError(1226, '42000', `${detail}, which is the relay's limit`),
  denied: (detail: string) => new SqlError(1227, '42000', `Access denied; ${detail}`),
  wrongValue: (name: string, value: string) =>
    new SqlError(1231, '42000', `Variable '${name}' can't be set to the value of '${brief(value)}'`),
  wrongType: (name: string) => new SqlError(1232, '42000', `Incorrect argument type to variable '${name}'`),
  unsupported: (what: string) =>
    new SqlError(
      1235,
      '42000',
      `${brief(what)} is not supported by binrelay, which holds only the binary log; ` +
        'send it to the source, or use an account with passthrough = true',
    ),
  controlRefused: () =>
    new SqlError(
      1235,
      '42000',
      'binrelay does not support server or replication control, and never passes it on to the source, ' +
        'nor compound or dynamic SQL that could hold it',
    ),
  wrongVariableKind: (name: string, kind: 'read only' | 'SESSION') =>
    new SqlError(1238, 'HY000', `Variable '${name}' is a ${kind} variable`),
  unknownTimeZone: (zone: string) => new SqlError(1298, 'HY000', `Unknown or incorrect time zone: '${brief(zone)}'`),
  unknownFunction: (name: string) => new SqlError(1305, '42000', `FUNCTION ${brief(name)} does not exist in binrelay`),
  parameterCount: (name: string) =>
    new SqlError(1582, '42000', `Incorrect parameter count in the call to native function '${name}'`),
  unknownChannel: (name: string, mariadb: boolean) =>
    new SqlError(
      mariadb ? 1617 : 3074,
      'HY000',
      `There is no channel '${brief(name)}'; the relay has only the default one`,
    ),
  outOfRange: () => new SqlError(1690, '22003', 'Numeric value is out of range'),
  malformedGtidSet: (text: string) => new SqlError(1772, 'HY000', `Malformed GTID set specification '${brief(text)}'.`),
  illegalVariableName: (name: string) => new SqlError(3061, '42000', `User variable name '${brief(name)}' is illegal`),
};
