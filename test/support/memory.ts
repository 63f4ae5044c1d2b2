import type { ChildProcess } from 'node:child_process';
import { readFileSync } from 'node:fs';

type Process = { child: ChildProcess | undefined };

function statusBytes({ child }: Process, field: string): number {
  return (
    1024 * Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${child?.pid}/status`, 'latin1'))?.[1])
  );
}

export const residentMemory = (process: Process) => statusBytes(process, 'VmRSS');
export const peakMemory = (process: Process) => statusBytes(process, 'VmHWM');
