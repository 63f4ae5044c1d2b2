export interface Position {
  readonly file: string;
  readonly offset: number;
}

/** COM_BINLOG_DUMP and log_pos hold 32 bits, so offsets this far apart look the same there. */
export const OFFSET_WRAP: number = 2 ** 32;

export function formatPosition({ file, offset }: Position): string {
  return `${file}:${offset}`;
}

const FILE_NAME = /^(?<base>[^./\\\p{Cc}][^/\\\p{Cc}]{0,200})\.(?<number>\d{1,15})$/u;

/** Splits `bin.000007`. Undefined for anything else, so a name that passes is safe to use in a path. */
export function parseFileName(name: string): { base: string; number: number } | undefined {
  const parts = FILE_NAME.exec(name)?.groups;
  return parts && { base: parts.base!, number: Number(parts.number) };
}

/** Orders two positions of one server. NaN when their files are not of one series. */
export function comparePositions(a: Position, b: Position): number {
  if (a.file === b.file) return a.offset - b.offset;
  const [first, second] = [parseFileName(a.file), parseFileName(b.file)];
  return first && first.base === second?.base ? first.number - second.number : Number.NaN;
}
