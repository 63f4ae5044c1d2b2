// Loaded into the relay with --import. It is idle until SIGUSR2; a second one prints the longest turn since the first.
import { monitorEventLoopDelay } from 'node:perf_hooks';

let monitor;
process.on('SIGUSR2', () => {
  if (monitor) {
    monitor.disable();
    console.log(`longest turn: ${monitor.max / 1e6} ms`);
    monitor = undefined;
  } else {
    monitor = monitorEventLoopDelay({ resolution: 1 });
    monitor.enable();
  }
});
