/** Accounts, address ranges or certificates that cannot be used as given. */
export class AccessSettingsError extends Error {
  readonly code = 'ACCESS_SETTINGS_INVALID';
}
