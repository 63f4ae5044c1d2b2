import type { Browser } from 'playwright-core';
import { beforeAll, describe, expect, test } from 'vitest';
import { RecentErrors } from '../../src/admin/recent-errors.ts';
import { chromiumPath, openPage, shown, startBrowser } from './browser.ts';
import { reader, relayStatus, serveAdmin, syncJob } from './fixtures.ts';

describe.runIf(chromiumPath)('the status page', () => {
  let browser: Browser;
  beforeAll(async () => {
    browser = await startBrowser();
  });

  test('sorts, filters and pages 1,000 replicas, and keeps the order as they change', async () => {
    const readers = Array.from({ length: 1000 }, (_, index) =>
      reader(index + 1, { lagBytes: (index % 500) * 1000 + index }),
    );
    const page = await openPage(browser, (await serveAdmin({ status: () => relayStatus(readers) })).url);
    const firstIds = '#replicas tbody tr:nth-child(-n+3) td:first-child';
    await shown(page, '#replicas-node strong').toEqual(['1,000 connected']);
    await shown(page, firstIds).toEqual(['1', '2', '3']);
    expect(await page.locator('#replicas tbody tr').count()).toBe(25);

    await page.click('#replicas [aria-label="Next page"]');
    await shown(page, firstIds).toEqual(['26', '27', '28']);
    await page.click('#replicas th >> text=Behind');
    await shown(page, firstIds).toEqual(['1000', '500', '999']);
    readers[41]!.lagBytes = 2e9;
    await shown(page, firstIds).toEqual(['42', '1000', '500']);

    await page.fill('#replicas input', ' REPLICA-777');
    await shown(page, firstIds).toEqual(['777']);
    await page.fill('#replicas input', 'no such host');
    await shown(page, '#replicas > p').toEqual(['Nothing matches the filter.']);
  });

  test('shows names and messages as text', async () => {
    const markup = '<img src=x onerror="document.title=1"><b>bold</b>';
    const status = relayStatus([reader(1, { reportedHost: markup })]);
    status.source = {
      ...status.source,
      state: 'waiting',
      version: markup,
      error: { code: 'X', message: markup, at: 0 },
    };
    const recentErrors = new RecentErrors();
    recentErrors.write(JSON.stringify({ level: 'error', msg: markup }));
    const page = await openPage(browser, (await serveAdmin({ status: () => status, recentErrors })).url);
    for (const selector of ['#replicas td:nth-child(2)', '#problems p', '#errors td:last-child'])
      await shown(page, selector).toEqual([markup]);
    expect(await page.locator('main img, main b').count()).toBe(0);
    expect(await page.title()).toBe('binrelay: source down');
  });

  test('shows files, retention and the archive, also on a phone', async () => {
    const status = relayStatus();
    status.heldAccounts = ['eu'];
    status.retention.diskWarning = 'The disk is full in 2 hours.';
    Object.assign(status.retention.readers[0]!, { connected: false, strandedInSeconds: 7200 });
    Object.assign(status.archive, {
      backlogFiles: 3,
      backlogBytes: 3e9,
      backlogSeconds: 600,
      error: { code: 'X', message: 'No answer.' },
    });
    const page = await openPage(browser, (await serveAdmin({ status: () => status })).url);
    await shown(page, '#files td:last-child').toEqual(['open', 'archived']);
    await shown(page, '#storage dd').toEqual(
      expect.arrayContaining(['60 GB free of 100 GB', '7 d', 'repl (id 1) in 2 h']),
    );
    await shown(page, '#archive dd').toContain('3 files · 3 GB · oldest 10 min');
    await shown(page, '#problems p').toEqual([
      'The disk is full in 2 hours.',
      'Archive: No answer.',
      expect.stringContaining('eu is held'),
    ]);
    await page.setViewportSize({ width: 380, height: 800 });
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(380);
  });

  test('asks for the token off loopback', async () => {
    const { port } = await serveAdmin({ token: 'the-token', listen: { host: '0.0.0.0', port: 0 } });
    const page = await openPage(browser, `http://127.0.0.1:${port}`);
    await page.fill('#login input', 'another');
    await page.keyboard.press('Enter');
    await shown(page, '#login-refusal').toEqual(['That is not the admin token.']);
    await page.fill('#login input', ' the-token ');
    await page.keyboard.press('Enter');
    await shown(page, '#health').toEqual(['streaming']);
    await page.reload();
    await shown(page, '#health').toEqual(['streaming']);
  });

  test('says when the process is gone, and carries on when it is back', async () => {
    const admin = await serveAdmin();
    const page = await openPage(browser, admin.url);
    await shown(page, '#health').toEqual(['streaming']);
    await admin.close();
    await shown(page, '#health').toEqual(['unreachable']);
    await serveAdmin({ listen: { host: '127.0.0.1', port: admin.port } });
    await shown(page, '#health').toEqual(['streaming']);
  });

  test('shows jobs in place of a relay for binrelay sync', async () => {
    const jobs = [
      syncJob('a-to-b', {
        state: 'copying',
        lagSeconds: null,
        copy: { tablesDone: 1, tablesTotal: 4, rowsDone: 5000, rowsEstimated: 20_000, table: 'd.t' },
      }),
      syncJob('b-to-a', {
        state: 'stopped',
        lagSeconds: null,
        error: { code: 'CONFLICT', message: 'A conflict in d.t.' },
      }),
    ];
    const page = await openPage(browser, (await serveAdmin({ status: () => ({ role: 'sync', jobs }) })).url);
    await shown(page, '#health').toEqual(['stopped']);
    await shown(page, '#problems p').toEqual(['b-to-a: A conflict in d.t.']);
    await shown(page, '#jobs td:nth-child(6)').toEqual(['1/4 tables, 5,000 of ~20,000 rows', 'bin.000002:5000']);
    expect(await page.isVisible('#relay')).toBe(false);
  });
});
