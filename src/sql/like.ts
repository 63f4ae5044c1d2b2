/** SQL's LIKE, ignoring case. At worst it takes the product of the lengths, where a RegExp could take for ever. */
export function like(text: string, pattern: string): boolean {
  const characters = text.toLowerCase();
  const parts = pattern.toLowerCase();
  let part = 0;
  let lastRun: { part: number; at: number } | undefined;
  for (let at = 0; at < characters.length; ) {
    const literal = parts[part] === '\\' && part + 1 < parts.length ? part + 1 : part;
    if (parts[part] === '%') {
      lastRun = { part: ++part, at };
    } else if (parts[part] === '_') {
      part++;
      at += characters.codePointAt(at)! > 0xffff ? 2 : 1;
    } else if (parts[literal] === characters[at]) {
      part = literal + 1;
      at++;
    } else if (lastRun) {
      part = lastRun.part;
      at = ++lastRun.at;
    } else {
      return false;
    }
  }
  return /^%*$/.test(parts.slice(part));
}
