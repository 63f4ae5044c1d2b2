const DIGITS_PER_GROUP = 9;

function groupSize(digits: number): number {
  return digits > 6 ? 4 : Math.ceil(digits / 2);
}

function partSize(digits: number): number {
  return 4 * Math.floor(digits / DIGITS_PER_GROUP) + groupSize(digits % DIGITS_PER_GROUP);
}

export function decimalSize(precision: number, scale: number): number {
  return partSize(precision - scale) + partSize(scale);
}

/**
 * Big-endian groups of nine digits, counted outwards from the point; the outermost group on each side may be shorter.
 * The first bit is flipped, and a negative number has all bits inverted.
 */
export function decodeDecimal(bytes: Buffer, start: number, precision: number, scale: number): string {
  const negative = ((bytes[start] ?? 0) & 0x80) === 0;
  let offset = start;
  const readGroup = (digits: number): string => {
    let value = 0;
    for (const end = offset + groupSize(digits); offset < end; offset++) {
      value = value * 256 + ((bytes[offset] ?? 0) ^ (negative ? 0xff : 0) ^ (offset === start ? 0x80 : 0));
    }
    return String(value).padStart(digits, '0');
  };

  let whole = '';
  while (whole.length < precision - scale) {
    whole += readGroup((precision - scale - whole.length) % DIGITS_PER_GROUP || DIGITS_PER_GROUP);
  }
  let fraction = '';
  while (fraction.length < scale) fraction += readGroup(Math.min(scale - fraction.length, DIGITS_PER_GROUP));

  return `${negative ? '-' : ''}${whole.replace(/^0+/, '') || '0'}${scale > 0 ? `.${fraction}` : ''}`;
}
