const ANY_RUN = Symbol('%');
const ANY_ONE = Symbol('_');

/** SQL's LIKE, ignoring case. At worst it takes the product of the lengths, where a RegExp could take for ever. */
export function like(text: string, pattern: string): boolean {
  const characters = Array.from(text.toLowerCase());
  const parts = Array.from(pattern.toLowerCase().matchAll(/\\?[^]/gu), ([part]) => {
    if (part === '%') return ANY_RUN;
    return part === '_' ? ANY_ONE : part.replace(/^\\(?=[^])/, '');
  });

  let part = 0;
  let lastRun: { part: number; at: number } | undefined;
  for (let at = 0; at < characters.length; ) {
    if (parts[part] === ANY_RUN) {
      lastRun = { part: ++part, at };
    } else if (parts[part] === ANY_ONE || parts[part] === characters[at]) {
      part++;
      at++;
    } else if (lastRun) {
      part = lastRun.part;
      at = ++lastRun.at;
    } else {
      return false;
    }
  }
  return parts.slice(part).every((rest) => rest === ANY_RUN);
}
