/** The session state that a Query event carries. A server leaves out what is default or was not used. */
export interface QueryStatus {
  /** `SessionFlag` bits. */
  flags: number;
  sqlMode: bigint;
  autoIncrement?: { increment: number; offset: number };
  /** Collation ids. The client's stands for character_set_client. */
  clientCollation: number;
  serverCollation?: number;
  timeZone?: string;
  microseconds?: number;
  /** MySQL only; MariaDB has a `SessionFlag` for it. */
  explicitTimestampDefaults?: boolean;
  /** MariaDB's binlog_alter_two_phase logs an ALTER twice, and this is not the time that it takes effect. */
  uncommittedAlter: boolean;
}

export const SessionFlag = {
  /** MariaDB only, as is the next. */
  ExplicitTimestampDefaults: 1 << 24,
  IfExists: 1 << 28,
  NoForeignKeyChecks: 1 << 26,
} as const;

const UTF8MB4 = 45;
const START_OR_ROLLBACK_ALTER = 0x02 | 0x08;
const TOO_MANY_DATABASES = 254;
const FIXED_LENGTHS: Readonly<Record<number, number>> = {
  ...{ 0: 4, 1: 8, 3: 4, 4: 6, 7: 2, 8: 2, 9: 8, 10: 4, 13: 3, 16: 1, 17: 8, 18: 2, 19: 1, 20: 1 },
  ...{ 128: 3, 129: 8 },
};

/** Where the value of the variable `code` ends. Nothing can be read past an unknown one, by the servers either. */
function endOf(code: number, bytes: Buffer, at: number): number {
  const afterText = (start: number): number => start + 1 + (bytes[start] ?? 0);
  if (code === 5 || code === 6) return afterText(at);
  if (code === 11) return afterText(afterText(at));
  if (code === 131) return at + 1 + 4 * (bytes[at] ?? 0);
  if (code !== 12) return at + (FIXED_LENGTHS[code] ?? bytes.length - at);
  let end = at + 1;
  const databases = bytes[at] === TOO_MANY_DATABASES ? 0 : (bytes[at] ?? 0);
  for (let i = 0; i < databases; i++) end = bytes.indexOf(0, end) + 1 || bytes.length;
  return end;
}

/** status: { code (1) | value, whose length depends on the code } */
export function decodeQueryStatus(bytes: Buffer): QueryStatus {
  const status: QueryStatus = { flags: 0, sqlMode: 0n, clientCollation: UTF8MB4, uncommittedAlter: false };
  for (let at = 0; at < bytes.length; ) {
    const code = bytes[at++]!;
    const end = endOf(code, bytes, at);
    if (end > bytes.length) break;
    if (code === 0) status.flags = bytes.readUInt32LE(at);
    else if (code === 1) status.sqlMode = bytes.readBigUInt64LE(at);
    else if (code === 3)
      status.autoIncrement = { increment: bytes.readUInt16LE(at), offset: bytes.readUInt16LE(at + 2) };
    else if (code === 4)
      [status.clientCollation, status.serverCollation] = [bytes.readUInt16LE(at), bytes.readUInt16LE(at + 4)];
    else if (code === 5) status.timeZone = bytes.toString('latin1', at + 1, end);
    else if (code === 13 || code === 128) status.microseconds = bytes.readUIntLE(at, 3);
    else if (code === 16) status.explicitTimestampDefaults = bytes[at] === 1;
    else if (code === 130) status.uncommittedAlter = ((bytes[at] ?? 0) & START_OR_ROLLBACK_ALTER) !== 0;
    at = end;
  }
  return status;
}
