import { RulesError } from './errors.ts';
import { foldCase, Pattern, parseParts } from './pattern.ts';

export interface Rename {
  readonly from: Pattern;
  /** The new name of the pattern's last part. */
  readonly name: string;
  /** Set if a table also moves to another database. */
  readonly database: string | undefined;
}

/** In the order in which they are tried: those without wildcards first. */
export function parseRenames(renames: Readonly<Record<string, string>>): Rename[] {
  const parsed = Object.entries(renames).map(([from, to]) => parseRename(from, to));
  const sources = new Set<string>();
  const targets = new Set<string>();
  for (const { from, name, database } of parsed) {
    const scope = database === undefined ? from.parts.slice(0, -1).map((part) => part.text) : [database];
    const target = foldCase(JSON.stringify([...scope, name]));
    if (sources.has(from.canonical)) throw new RulesError(`rename names ${JSON.stringify(from.text)} twice`);
    if (targets.has(target)) throw new RulesError(`rename gives two things the name ${JSON.stringify(name)}`);
    sources.add(from.canonical);
    targets.add(target);
  }
  const wildcards = ({ from }: Rename): number => from.parts.filter((part) => !part.isLiteral).length;
  return parsed.sort((a, b) => wildcards(a) - wildcards(b) || (a.from.canonical < b.from.canonical ? -1 : 1));
}

function parseRename(fromText: string, toText: string): Rename {
  const refuse = (problem: string): RulesError =>
    new RulesError(`rename ${JSON.stringify(fromText)} = ${JSON.stringify(toText)} ${problem}`);
  const from = new Pattern('rename', fromText);
  const to = parseParts('rename', toText);
  const name = to.at(-1);
  if (!name?.isLiteral || !from.parts.at(-1)?.isLiteral) {
    throw refuse('has a wildcard in the name that changes; to rename a database, write "old" = "new"');
  }
  if (to.length > 1 && to.length !== from.parts.length) throw refuse('must give the new name alone, or in full');

  const moves = to.slice(0, -1).some((part, index) => foldCase(part.text) !== foldCase(from.parts[index]?.text ?? ''));
  if (moves && to.length === 3) throw refuse('moves a column to another table; give the new column name alone');
  if (moves && !(to[0]?.isLiteral && from.parts[0]?.isLiteral)) throw refuse('needs one database on each side');
  return { from, name: name.text, database: moves ? to[0]?.text : undefined };
}
