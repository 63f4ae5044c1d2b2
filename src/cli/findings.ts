import { table } from './output.ts';

/** One line of `binrelay check`. */
export interface Finding {
  name: string;
  status: 'ok' | 'warn' | 'fail';
  detail: string;
  fix?: string;
}

const LABELS = { ok: 'ok', warn: 'WARN', fail: 'FAIL' };

export function formatFindings(findings: Finding[]): string {
  return table(
    findings.flatMap(({ name, status, detail, fix }) => [
      [LABELS[status], name, detail],
      ...(fix ? [['', '', `fix: ${fix}`]] : []),
    ]),
  );
}

/** Most errors end with their own remedy, and need no `fix`. */
export function failure(name: string, error: unknown, fix?: string): Finding {
  return { name, status: 'fail', detail: (error as Error).message, fix };
}
