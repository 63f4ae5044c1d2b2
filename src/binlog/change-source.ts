import type { Position } from './position.ts';

function quote(text: string): string {
  return `'${text.replaceAll('\\', '\\\\').replaceAll("'", "''")}'`;
}

/** The options of CHANGE MASTER or CHANGE REPLICATION SOURCE, whose names differ only in `prefix`. */
export function sourceOptions(prefix: string, gtidOption: string, position?: Position, user?: string): string {
  return [
    ...(user === undefined ? [] : [`${prefix}_USER=${quote(user)}`]),
    ...(position ? [`${prefix}_LOG_FILE=${quote(position.file)}`, `${prefix}_LOG_POS=${position.offset}`] : []),
    gtidOption,
  ].join(', ');
}
