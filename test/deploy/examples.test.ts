import { existsSync } from 'node:fs';
import { basename } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { loadConfig } from '../../src/config/load.ts';
import { needProgram } from '../support/programs.ts';
import { run, runOk } from '../support/run.ts';
import { adapted, projectFile, projectPath, scratchFile } from './files.ts';

const helm = await needProgram({ command: 'helm', conda: ['kubernetes-helm'] });
const compose = await needProgram({
  command: 'docker-compose',
  conda: ['docker-compose'],
  version: /Docker Compose version/,
});
const systemdAnalyze = await needProgram({ command: 'systemd-analyze', debian: ['systemd'] });
const haproxy = await needProgram({ command: 'haproxy', debian: ['haproxy'] });

type Yaml = ReturnType<typeof parse>;

const TOKEN = 'a-token-that-is-long-enough-to-use';
const dockerfile = projectFile('deploy/Dockerfile');
const imageEnvironment = Object.fromEntries(
  [...dockerfile.matchAll(/^ENV (\w+)=(.*)$/gm)].map(([, name, value]) => [name, value]),
);
const IN_A_CONTAINER = {
  data_dir: '/var/lib/binrelay/data',
  listen: { host: '0.0.0.0', port: 3307 },
  admin: { listen: { host: '0.0.0.0', port: 9307 }, token: TOKEN },
  retention: { max_age: 7 * 86_400_000 },
};

/** The real loader, for which even a warning is a failure here. */
const load = (env: Record<string, string>, file?: string) =>
  loadConfig({ env, file, warn: (warning) => expect.fail(warning) });

describe('the Dockerfile', () => {
  const [, , finalStage = ''] = dockerfile.split(/^FROM /m);

  test('copies only what exists and what its ignore file lets in', () => {
    const sources = [...dockerfile.matchAll(/^COPY (?!--from)(.+) \S+$/gm)].flatMap(([, names]) => names!.split(' '));
    const allowed = projectFile('deploy/Dockerfile.dockerignore').match(/(?<=^!).+/gm);
    expect(new Set(sources)).toEqual(new Set(allowed));
    expect(sources.filter((source) => !existsSync(projectPath(source)))).toEqual([]);
  });

  test('ships what the package ships, and runs it as a user who is not root', () => {
    const { files, bin } = JSON.parse(projectFile('package.json'));
    const copied = [...finalStage.matchAll(/^COPY .* (\S+)$/gm)].map(([, target]) => target);
    expect(copied).toEqual(expect.arrayContaining(files));
    expect(finalStage).toContain(`ln -s /app/${bin.binrelay} `);
    expect(finalStage).toMatch(/^USER [1-9]/m);
  });
});

describe.runIf(compose)('the compose file', () => {
  const render = (env: Record<string, string>) =>
    run(compose!, ['-f', projectPath('deploy/compose/compose.yaml'), 'config'], { env });

  test('gives the relay settings that load, and joins the services to each other', async () => {
    const { stdout, stderr } = await render({ DB_PASSWORD: 'p@ss/word', ADMIN_TOKEN: TOKEN });
    expect(stderr).toBe('');
    const { services, secrets } = parse(stdout);
    expect(load({ ...imageEnvironment, ...services.relay.environment })).toMatchObject({
      ...IN_A_CONTAINER,
      source: {
        url: [{ host: 'master', user: services.master.environment.MARIADB_REPLICATION_USER, password: 'p@ss/word' }],
      },
    });
    expect(services.replica.environment).toMatchObject({ MARIADB_MASTER_HOST: 'relay', MARIADB_MASTER_PORT: '3307' });
    const [scrape] = parse(projectFile('deploy/prometheus/prometheus.yml')).scrape_configs;
    expect(scrape.static_configs[0].targets).toEqual(['relay:9307']);
    expect(secrets[basename(scrape.authorization.credentials_file)].environment).toBe('ADMIN_TOKEN');

    const all = Object.values<Yaml>(services);
    const bound = all.flatMap(({ volumes }) => volumes).filter(({ type }) => type === 'bind');
    expect(bound.map(({ source }) => existsSync(source))).toEqual([true, true, true, true]);
    expect(new Set(all.flatMap(({ ports }) => ports).map((port) => port.host_ip))).toEqual(new Set(['127.0.0.1']));
  });

  test('has no default password', async () => {
    expect((await render({ DB_PASSWORD: '', ADMIN_TOKEN: TOKEN })).stderr).toContain('choose a password');
  });
});

describe.runIf(helm)('the Helm chart', () => {
  const chart = projectPath('deploy/helm/binrelay');
  const required = ['image.repository=binrelay', 'source=mysql://repl@db1:3306', 'secretName=relay-secrets'];
  const flags = (settings: string[]) => settings.flatMap((setting) => ['--set', setting]);

  async function render(...settings: string[]): Promise<Yaml[]> {
    const text = await runOk(helm!, ['template', 'orders', chart, ...flags([...required, ...settings])]);
    return parseAllDocuments(text).map((document) => document.toJS());
  }
  const ofKind = (objects: Yaml[], kind: string) => objects.filter((object) => object.kind === kind);
  const selects = (selector: object, labels: Record<string, string>) =>
    Object.entries(selector).every(([key, value]) => labels[key] === value);

  test("passes helm lint, and installs the package's version", async () => {
    expect(await runOk(helm!, ['lint', '--strict', chart, ...flags(required)])).toContain('0 chart(s) failed');
    expect(parse(projectFile('deploy/helm/binrelay/Chart.yaml')).appVersion).toBe(
      JSON.parse(projectFile('package.json')).version,
    );
  });

  test.each(required)('says what is missing without %s', async (setting) => {
    const { stderr } = await run(helm!, ['template', chart, ...flags(required.filter((other) => other !== setting))]);
    expect(stderr).toContain(`Set ${setting.split('=')[0]} to`);
  });

  test('renders settings that load', async () => {
    const objects = await render('extraEnv[0].name=BINRELAY_CACHE_SIZE', 'extraEnv[0].value=1000000B');
    const [container] = ofKind(objects, 'StatefulSet')[0].spec.template.spec.containers;
    const secret: Record<string, string> = {
      '/run/secrets/binrelay/source-password': scratchFile('password', 'secret'),
      '/run/secrets/binrelay/admin-token': scratchFile('token', TOKEN),
    };
    const env = Object.fromEntries(container.env.map(({ name, value }: Yaml) => [name, secret[value] ?? value]));
    const file = scratchFile('binrelay.toml', ofKind(objects, 'ConfigMap')[0].data[basename(container.args.at(-1))]);
    expect(load({ ...imageEnvironment, ...env }, file)).toMatchObject({
      ...IN_A_CONTAINER,
      cache_size: 1_000_000,
      source: { url: [{ host: 'db1', user: 'repl', password: 'secret' }] },
    });
    expect(ofKind(objects, 'ServiceMonitor')).toEqual([]);
  });

  test('selects its own pods, and monitors each of them once', async () => {
    const objects = await render('serviceMonitor.enabled=true', 'serviceMonitor.labels.release=monitoring');
    const { spec } = ofKind(objects, 'StatefulSet')[0];
    const services = ofKind(objects, 'Service');
    const budget = ofKind(objects, 'PodDisruptionBudget')[0];
    for (const selector of [
      spec.selector.matchLabels,
      budget.spec.selector.matchLabels,
      ...services.map((s) => s.spec.selector),
    ]) {
      expect(selects(selector, spec.template.metadata.labels)).toBe(true);
    }
    const [monitor] = ofKind(objects, 'ServiceMonitor');
    const monitored = services.filter((service) => selects(monitor.spec.selector.matchLabels, service.metadata.labels));
    expect(monitored.map((service) => service.metadata.name)).toEqual([spec.serviceName]);
    expect(monitored[0].spec.ports.map((port: Yaml) => port.name)).toContain(monitor.spec.endpoints[0].port);
    expect(monitored[0].metadata.labels[monitor.spec.jobLabel]).toBe('binrelay');
  });
});

describe.runIf(systemdAnalyze)('the systemd unit', () => {
  const unit = projectPath('deploy/systemd/binrelay.service');

  test('is valid, and its exposure is under 2 on a scale of 10', async () => {
    const { code, stderr } = await run(systemdAnalyze!, ['verify', unit]);
    expect({ code, complaints: stderr.match(/.*binrelay.*/g) }).toEqual({ code: 0, complaints: null });
    expect(await runOk(systemdAnalyze!, ['security', '--offline=true', '--threshold=19', unit])).toContain(
      'Overall exposure',
    );
  });

  test('comes with settings that load', () => {
    const settings = adapted('deploy/systemd/binrelay.toml', {
      '/etc/binrelay/source-password': scratchFile('password', 'secret\n'),
    });
    expect(load({}, scratchFile('binrelay.toml', settings))).toMatchObject({
      data_dir: '/var/lib/binrelay',
      source: { url: [{ password: 'secret' }] },
    });
  });
});

test.runIf(haproxy)('HAProxy accepts its example without a warning', async () => {
  expect(await run(haproxy!, ['-c', '-dW', '-f', projectPath('deploy/haproxy/haproxy.cfg')])).toMatchObject({
    code: 0,
    stderr: '',
  });
});
