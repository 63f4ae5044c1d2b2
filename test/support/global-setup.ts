import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { buildDirectory } from './build.ts';
import { leftOut } from './programs.ts';

export default function setUp(): () => void {
  const build = buildDirectory();
  process.env.TEST_LEFT_OUT_FILE = join(build, 'left-out.txt');
  return () => {
    for (const reason of leftOut()) console.error(`Some tests were left out: ${reason}`);
    rmSync(build, { recursive: true, force: true });
  };
}
