// The floor for an Access: it is told the bindings, and creates them 16 at a time, as Belay does.
import { call } from "./bare-client.mjs";

process.on("message", async (bindings) => {
  const started = performance.now();
  const pending = bindings.values();
  async function work() {
    for (const binding of pending) {
      await call(
        "POST",
        `/apis/rbac.authorization.k8s.io/v1/namespaces/${binding.metadata.namespace}/rolebindings`,
        binding,
      );
    }
  }
  await Promise.all(Array.from({ length: 16 }, work));
  process.send({ ms: performance.now() - started });
});
