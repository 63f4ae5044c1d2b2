import { type Browser, chromium, type Page } from 'playwright-core';
import { expect } from 'vitest';
import { onCleanup } from '../support/cleanup.ts';
import { needProgram } from '../support/programs.ts';

export const chromiumPath = await needProgram({ command: 'chromium', debian: ['chromium'] });

export async function startBrowser(): Promise<Browser> {
  // No name resolves, so the browser reaches nothing but the servers of the test.
  const args = [
    '--disable-gpu',
    '--disable-quic',
    '--no-proxy-server',
    '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
  ];
  const browser = await chromium.launch({ executablePath: chromiumPath, args });
  onCleanup(() => browser.close());
  return browser;
}

/** Opens a page. The test fails if a script throws, or the page asks for anything from elsewhere. */
export async function openPage(browser: Browser, url: string): Promise<Page> {
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 } });
  const faults: string[] = [];
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (message) => message.text().includes('Content Security Policy') && faults.push(message.text()));
  page.on('request', (request) => request.url().startsWith(url) || faults.push(request.url()));
  onCleanup(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  await page.goto(url);
  return page;
}

/** An assertion on the texts of what matches, which waits for the page to refresh. */
export const shown = (page: Page, selector: string) =>
  expect.poll(() => page.locator(selector).allInnerTexts(), { timeout: 30_000 });
