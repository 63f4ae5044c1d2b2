export function bitmapLength(bits: number): number {
  return Math.ceil(bits / 8);
}

/** Row events count bits from the low end of each byte. */
export function hasBit(bytes: Buffer, bit: number, start = 0): boolean {
  return ((bytes[start + (bit >> 3)] ?? 0) & (1 << (bit & 7))) !== 0;
}

/** Optional metadata counts them from the high end. */
export function hasHighBit(bytes: Buffer, bit: number): boolean {
  return hasBit(bytes, bit ^ 7);
}

export function encodeBitmap(bits: readonly boolean[], from: 'low' | 'high' = 'low'): Buffer {
  const bytes = Buffer.alloc(bitmapLength(bits.length));
  bits.forEach((isSet, bit) => {
    if (isSet) bytes[bit >> 3] = (bytes[bit >> 3] ?? 0) | (from === 'low' ? 1 << (bit & 7) : 0x80 >> (bit & 7));
  });
  return bytes;
}
