/** What the stack tells its functions. */
export type Setting = "BELAY_STACK" | "BELAY_BUS" | "BELAY_QUEUE_URL";

export function setting(name: Setting): string {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set: the stack sets it`);
  return value;
}
