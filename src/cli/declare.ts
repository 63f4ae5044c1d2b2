/** How a command gets its settings as flags, and how its code is loaded only when it runs. */
import { type Command, Option } from 'commander';
import { flagOf, type Key, outsideKeys } from '../config/keys.ts';
import { type ConfigSources, loadConfig } from '../config/load.ts';
import type { Config } from '../config/schema.ts';
import { printError } from './output.ts';

export interface CommandModule {
  /** Gives the exit code. `options` holds the command's own flags, and `configSources` to load the settings again. */
  run(config: Config, options: never, ...args: never[]): Promise<number>;
}

export interface CommandSpec {
  /** The top-level settings that the command uses. Default: all. */
  settings?: readonly (keyof Config)[];
  /** The settings that --help lists, in order. The command's other settings are flags all the same. */
  listed: readonly string[];
  load: () => Promise<CommandModule>;
}

/** Every command takes these, so that one set of flags serves for all. */
const EVERYWHERE = ['data_dir', 'admin.listen'];

export interface WithConfigSources {
  configSources: ConfigSources;
}

function optionFor({ name, field }: Key): Option {
  const isSwitch = field.kind === 'switch';
  const shownDefault = typeof field.default === 'string' ? ` (default: ${field.default})` : '';
  const option = new Option(`${flagOf(name)} ${isSwitch ? '[on|off]' : `<${field.kind}>`}`, field.help + shownDefault);
  return field.list ? option.argParser((value, earlier?: string[]) => [...(earlier ?? []), value]) : option;
}

export function declare(command: Command, { settings, listed, load }: CommandSpec): Command {
  const flags = new Map<string, Option>();
  command.addOption(new Option('-c, --config <file>', 'TOML file with settings').helpGroup('Settings:'));
  for (const key of outsideKeys.toSorted((a, b) => listed.indexOf(a.name) - listed.indexOf(b.name))) {
    const section = key.name.split('.')[0] as keyof Config;
    // Any user can read a command line, so secrets have only their _file flag.
    if (key.field.kind === 'secret' || (settings && !settings.includes(section) && !EVERYWHERE.includes(key.name)))
      continue;
    const option = optionFor(key).helpGroup('Settings:').hideHelp(!listed.includes(key.name));
    flags.set(key.name, option);
    command.addOption(option);
  }
  return command.action(async () => {
    const options = command.opts();
    const configSources: ConfigSources = {
      flags: Object.fromEntries([...flags].map(([name, option]) => [name, options[option.attributeName()]])),
      env: process.env,
      file: options.config,
      only: settings,
    };
    const config = loadConfig({ ...configSources, warn: printError });
    const module = await load();
    process.exitCode = await module.run(
      config,
      { ...options, configSources } as never,
      ...(command.processedArgs as never[]),
    );
  });
}
