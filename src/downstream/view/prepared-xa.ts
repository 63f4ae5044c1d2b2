import type { Log } from '../../log/log.ts';
import type { LogFile } from '../../log/log-file.ts';
import { boundariesUpTo, scan } from './scan.ts';
import type { View } from './view.ts';

/**
 * Whether the view sent the XA transaction that was last prepared under this id before `offset`, or an ordinary empty
 * one in its place. One from before the log began has reached the reader some other way.
 */
export async function wasXaSent(view: View, log: Log, file: LogFile, offset: number, xid: string): Promise<boolean> {
  const { files } = log;
  for (const earlier of files.slice(0, files.indexOf(file) + 1).toReversed()) {
    let end = earlier === file ? offset : earlier.size;
    for (const start of await boundariesUpTo(earlier, end)) {
      const wasSent = (await scan(view, earlier, start, end)).prepared.get(xid);
      if (wasSent !== undefined) return wasSent;
      end = start;
    }
  }
  return true;
}
