import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: 'test/support/global-setup.ts',
    setupFiles: 'test/support/test-setup.ts',
    // Scenarios spend much of their time waiting for servers, so two files at once suit even two cores.
    maxWorkers: 2,
    testTimeout: 120_000,
    hookTimeout: 180_000,
    // A file has no tests when every server that it needs was left out.
    passWithNoTests: true,
  },
});
