import type { JsonValue } from './types.ts';

/** JSON text. As in MySQL's own output, decimals, times and opaque values keep their value but not their type. */
export function jsonText(json: JsonValue): string {
  switch (json.type) {
    case 'null':
      return 'null';
    case 'boolean':
    case 'integer':
    case 'unsigned':
    case 'decimal':
      return String(json.value);
    case 'double':
      return doubleText(json.value);
    case 'opaque':
      return `"base64:type${json.columnType}:${json.value.toString('base64')}"`;
    case 'array':
      return `[${json.items.map(jsonText).join(', ')}]`;
    case 'object':
      return `{${Array.from(json.members, ([key, item]) => `${JSON.stringify(key)}: ${jsonText(item)}`).join(', ')}}`;
    default:
      return JSON.stringify(json.value);
  }
}

/** Always with a point or an exponent, so that it is read back as a double. */
function doubleText(value: number): string {
  const text = Object.is(value, -0) ? '-0' : String(value);
  return /[.e]/.test(text) ? text.replace('e+', 'e') : `${text}.0`;
}
