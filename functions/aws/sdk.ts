/** The SDK waits for ever by default. */
export const TIMEOUTS = {
  requestHandler: { connectionTimeout: 3000, requestTimeout: 10_000, throwOnRequestTimeout: true },
};

/** The region of an ARN. A plain name has none, and the SDK then takes the environment's. */
export function regionOf(nameOrArn: string): string | undefined {
  return nameOrArn.startsWith("arn:") ? nameOrArn.split(":")[3] : undefined;
}
