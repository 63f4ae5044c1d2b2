import { TLSSocket } from 'node:tls';
import {
  type AuthPlugin,
  CACHING_SHA2_PASSWORD,
  certificateProof,
  createNonce,
  FAST_AUTH_SUCCESS,
  NATIVE_PASSWORD,
  nativePasswordHash,
} from '../wire/auth.ts';
import {
  Capability,
  decodeLogin,
  encodeAuthSwitch,
  encodeGreeting,
  type Greeting,
  isSslRequest,
  type LoginRequest,
} from '../wire/handshake.ts';
import { encodeOk, sessionStatus } from '../wire/replies.ts';
import type { Access } from './access/access.ts';
import type { Identity } from './access/accounts.ts';
import type { FailedLogins } from './access/failed-logins.ts';
import type { Channel } from './channel.ts';
import { LoginDenied } from './refusal.ts';
import type { Turns } from './turns.ts';

/** How the relay introduces itself: as its source does. */
export type Persona = Pick<Greeting, 'version' | 'capabilities'> & { authPlugin: AuthPlugin };

// Nothing here changes the layout of a reply, so one encoder serves all clients and a source's replies pass as bytes.
const COMMON_CAPABILITIES =
  Capability.FOUND_ROWS |
  Capability.LONG_FLAG |
  Capability.CONNECT_WITH_DB |
  Capability.COMPRESS |
  Capability.IGNORE_SPACE |
  Capability.PROTOCOL_41 |
  Capability.INTERACTIVE |
  Capability.SSL |
  Capability.TRANSACTIONS |
  Capability.SECURE_CONNECTION |
  Capability.MULTI_RESULTS |
  Capability.PS_MULTI_RESULTS |
  Capability.PLUGIN_AUTH |
  Capability.CONNECT_ATTRS |
  Capability.PLUGIN_AUTH_LENENC_DATA;

export function personaFor(version: string): Persona {
  const major = Number.parseInt(version, 10);
  if (/mariadb/i.test(version)) {
    // MariaDB 10 hides behind a prefix, because old replicas read only the first digit of a version.
    const greeted = major === 10 ? `5.5.5-${version}` : version;
    return { version: greeted, capabilities: COMMON_CAPABILITIES, authPlugin: NATIVE_PASSWORD };
  }
  const capabilities = COMMON_CAPABILITIES | Capability.MYSQL | Capability.ZSTD;
  return { version, capabilities, authPlugin: major >= 8 ? CACHING_SHA2_PASSWORD : NATIVE_PASSWORD };
}

export interface LoginPolicy {
  persona: Persona;
  /** Asked again for the password check, so that a login in progress cannot use a removed account. */
  access(): Access;
  /** The source's global variables. */
  variables: Readonly<Record<string, string>>;
  /** The REQUIRE clause of the relay's account on the source. */
  sourceRequires: string | undefined;
  failedLogins: FailedLogins;
  turns: Turns;
  /** Called once a PROXY header may have changed the channel's peer. */
  onProxied(): void;
}

export interface Login extends Identity, Pick<LoginRequest, 'capabilities' | 'collation' | 'database' | 'program'> {
  tls: { version: string; cipher: string } | undefined;
}

const ER_SECURE_TRANSPORT_REQUIRED = 3159;

/** Greets the client and checks who it is, up to and including the OK packet. */
export async function logIn(channel: Channel, connectionId: number, policy: LoginPolicy): Promise<Login> {
  const { persona, variables, failedLogins } = policy;
  const { tls, proxies, requireTls = variables.require_secure_transport === 'ON' } = policy.access();
  const mayBeProxy = proxies.has(channel.peer.address);
  if (!mayBeProxy) failedLogins.check(channel.peer.address);
  const nonce = createNonce();
  await channel.send([encodeGreeting({ ...persona, connectionId, nonce })]);

  if (mayBeProxy) {
    await channel.readProxyHeader();
    policy.onProxied();
  }
  const { address } = channel.peer;

  let payload = await channel.read();
  await policy.turns.wait();
  if (isSslRequest(payload)) {
    channel.upgrade((socket) => tls.wrap(socket));
    payload = await channel.read();
  }
  const secure = channel.socket instanceof TLSSocket ? channel.socket : undefined;
  const request = decodeLogin(payload, persona.capabilities);
  if (requireTls && !secure) {
    const message =
      'This relay accepts only TLS connections; turn TLS on in the client (SOURCE_SSL=1, MASTER_SSL=1, --ssl)';
    throw new LoginDenied('tls_required', '(unknown)', message, ER_SECURE_TRANSPORT_REQUIRED);
  }

  const { plugin, token } = await obtainToken(channel, request, persona.authPlugin, nonce);
  // Checked again here, or guesses made in parallel would all get past the check made on connecting.
  failedLogins.check(address);
  const shown = secure && tls.shownOn(secure);
  let identity: Identity;
  try {
    identity = policy
      .access()
      .accounts.authenticate({ user: request.user, address, plugin, nonce, token, tls: shown }, policy.sourceRequires);
  } catch (error) {
    failedLogins.record(address);
    throw error;
  }

  const { password } = identity.account;
  const provable = secure && plugin === NATIVE_PASSWORD && password !== '';
  const ok = encodeOk({
    status: sessionStatus(true, variables.sql_mode),
    info: provable ? certificateProof(nativePasswordHash(password), nonce, tls.certificateDer) : '',
  });
  // The relay knows the password, so caching_sha2_password never needs its slow path.
  await channel.send(plugin === CACHING_SHA2_PASSWORD && password !== '' ? [FAST_AUTH_SUCCESS, ok] : [ok]);

  const { capabilities, collation, database, program } = request;
  const cipher = secure && { version: secure.getProtocol() ?? '', cipher: secure.getCipher()?.name ?? '' };
  return { ...identity, capabilities, collation, database, program, tls: cipher };
}

async function obtainToken(
  channel: Channel,
  { authPlugin = NATIVE_PASSWORD, authResponse, capabilities }: LoginRequest,
  announced: AuthPlugin,
  nonce: Buffer,
): Promise<{ plugin: AuthPlugin; token: Buffer }> {
  const known = authPlugin === NATIVE_PASSWORD || authPlugin === CACHING_SHA2_PASSWORD;
  const plugin = known ? authPlugin : announced;
  // A client whose plugin is not the announced one may hold its token back until it is asked.
  const heldBack = plugin !== announced && authResponse.length <= 1 && (capabilities & Capability.PLUGIN_AUTH) !== 0;
  if (known && !heldBack) return { plugin, token: authResponse };
  await channel.send([encodeAuthSwitch(plugin, nonce)]);
  return { plugin, token: await channel.read() };
}
