import { expect, test } from 'vitest';
import { createProgram } from '../../src/cli/program.ts';
import { projectFile } from '../deploy/files.ts';

const sections = projectFile('docs/commands.md').split('\n## ');

test.each(createProgram().commands.map((command) => [command.name(), command] as const))(
  'the reference describes %s and its own flags',
  (name, { options }) => {
    const section = sections.find((text) => text.startsWith(`${name}\n`));
    const flags = options.filter((option) => !option.helpGroupHeading && option.long !== '--json');
    expect(section).toBeDefined();
    expect(flags.map((flag) => flag.long).filter((flag) => !section?.includes(`\`${flag}`))).toEqual([]);
  },
);
