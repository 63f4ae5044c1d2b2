import { createHash, randomBytes, timingSafeEqual } from 'node:crypto';
import { chmod, mkdir, readFile, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { AdminError } from './errors.ts';

export function tokenPath(dataDir: string): string {
  return join(dataDir, 'admin-token');
}

/** The token in the file, or undefined if there is none yet. */
export async function readToken(path: string): Promise<string | undefined> {
  try {
    return (await readFile(path, 'utf8')).trim() || undefined;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    throw unusable(path, error);
  }
}

/** Makes the token at first start. An empty file, as a crash can leave it, counts as none. */
export async function ensureToken(path: string): Promise<string> {
  const stored = await readToken(path);
  const token = stored ?? randomBytes(32).toString('hex');
  try {
    if (!stored) {
      await mkdir(dirname(path), { recursive: true, mode: 0o700 });
      await writeFile(path, `${token}\n`, { mode: 0o600, flush: true });
    }
    await chmod(path, 0o600);
  } catch (error) {
    throw unusable(path, error);
  }
  return token;
}

export function tokensMatch(given: string, expected: string): boolean {
  const digest = (text: string): Buffer => createHash('sha256').update(text).digest();
  return timingSafeEqual(digest(given), digest(expected));
}

function unusable(path: string, cause: unknown): AdminError {
  const { code } = cause as NodeJS.ErrnoException;
  return new AdminError(
    'ADMIN_TOKEN_UNUSABLE',
    `Cannot use the admin token in ${path} (${code}). Run as the user who owns that file.`,
  );
}
