/**
 * A string literal. A quote is doubled, not escaped, so the literal ends in the same place under every sql_mode;
 * under NO_BACKSLASH_ESCAPES a backslash or line break in the text would not read back the same.
 */
export function quoteString(text: string): string {
  const escaped = text.replace(/[\\']/g, '$&$&').replaceAll('\n', '\\n').replaceAll('\r', '\\r');
  return `'${escaped.replaceAll('\0', '\\0')}'`;
}

export function quoteIdentifier(name: string): string {
  return `\`${name.replaceAll('`', '``')}\``;
}
