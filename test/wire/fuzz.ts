import fc from 'fast-check';
import { expect } from 'vitest';
import { MalformedPacket } from '../../src/wire/fields.ts';

/** Feeds a decoder cut and altered copies of valid input. It may throw `refusal` and nothing else. */
export function expectOnlyCleanRefusals(
  samples: Buffer[],
  decode: (bytes: Buffer) => unknown,
  refusal: new (...args: never[]) => Error = MalformedPacket,
): void {
  const edits = fc.array(fc.tuple(fc.nat(), fc.oneof(fc.nat(255), fc.constantFrom(0, 0xfb, 0xfc, 0xfe, 0xff))));
  let refused = 0;
  const check = fc.property(
    fc.constantFrom(...samples),
    edits,
    fc.option(fc.nat(), { freq: 2 }),
    (sample, changes, cut) => {
      const damaged = Buffer.from(sample);
      for (const [at, byte] of changes) damaged[at % damaged.length] = byte;
      try {
        decode(cut === null ? damaged : damaged.subarray(0, cut % damaged.length));
      } catch (error) {
        if (!(error instanceof refusal)) throw error;
        refused++;
      }
    },
  );
  fc.assert(check, { seed: 1, numRuns: 3000 });
  expect(refused, 'the damage should reach the checks').toBeGreaterThan(10);
}
