import { BlockList, isIP, isIPv6 } from 'node:net';
import { AccessSettingsError } from './access-error.ts';

/** A dual-stack listener sees IPv4 peers as `::ffff:a.b.c.d`. */
export function plainAddress(address: string): string {
  return address.replace(/^::ffff:(?=\d+\.)/i, '');
}

function familyOf(address: string): 'ipv4' | 'ipv6' {
  return isIPv6(address) ? 'ipv6' : 'ipv4';
}

/** Rewrites the spellings of MySQL's account hosts as CIDR ranges. */
function asCidr(range: string): string[] {
  if (range === '%') return ['0.0.0.0/0', '::/0'];
  if (range === 'localhost') return ['127.0.0.0/8', '::1'];
  const octets = /^((?:\d+\.){1,3})%(?:\.%)*$/.exec(range)?.[1]?.split('.').slice(0, -1);
  if (octets) return [`${[...octets, 0, 0, 0].slice(0, 4).join('.')}/${octets.length * 8}`];
  const [network, mask = ''] = range.split('/');
  if (isIP(mask) !== 4) return [range];
  const bits = mask.split('.').map((octet) => Number(octet).toString(2).padStart(8, '0'));
  return [`${network}/${/^(1*)0*$/.exec(bits.join(''))?.[1]?.length}`];
}

/** A set of IP addresses. Host names are not accepted: whoever owns an address also owns its reverse DNS. */
export class AddressRanges {
  readonly #list = new BlockList();

  constructor(ranges: readonly string[]) {
    for (const range of ranges) {
      for (const cidr of asCidr(range.trim().toLowerCase())) {
        const [, network = '', prefix] = /^([^/%]+)(?:\/(\d{1,3}))?$/.exec(cidr) ?? [];
        const width = isIPv6(network) ? 128 : 32;
        if (!isIP(network) || Number(prefix ?? 0) > width) {
          throw new AccessSettingsError(
            `"${range}" is not an address range. Write 10.1.2.3, 10.1.0.0/16, 10.1.%, fd00::/8, localhost or %.`,
          );
        }
        this.#list.addSubnet(network, Number(prefix ?? width), familyOf(network));
      }
    }
  }

  has(address: string): boolean {
    return this.#list.check(address, familyOf(address));
  }
}
