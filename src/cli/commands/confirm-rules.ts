import type { Config } from '../../config/schema.ts';
import { Exit } from '../exit-codes.ts';
import { print } from '../output.ts';
import { adminClient } from '../relay-client.ts';

export async function run(config: Config, _flags: object, account: string): Promise<number> {
  await (await adminClient(config)).act('confirm-rules', { account });
  print(`The account "${account}" may read again, under its new rules.`);
  return Exit.ok;
}
