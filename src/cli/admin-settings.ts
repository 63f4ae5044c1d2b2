import type { AdminOptions } from '../admin/options.ts';
import type { Config } from '../config/schema.ts';
import { readText } from '../config/toml-file.ts';
import { version } from './version.ts';

/** The part of the admin port's options that the settings decide. */
export function adminSettings({
  admin,
  data_dir,
}: Config): Pick<AdminOptions, 'listen' | 'dataDir' | 'token' | 'tls' | 'version'> {
  const { listen, token, tls_cert, tls_key } = admin;
  const tls =
    tls_cert && tls_key
      ? { cert: readText(tls_cert, 'admin.tls_cert'), key: readText(tls_key, 'admin.tls_key') }
      : undefined;
  return { listen: { host: listen.host, port: listen.port }, dataDir: data_dir, token, tls, version };
}
