import { deny, guard } from "belay";

/** A guard: nobody deletes a namespace labelled protect=true. */
export default guard({
  name: "protected-namespaces",
  match: { resources: ["v1/namespaces"], operations: ["DELETE"], selector: { matchLabels: { protect: "true" } } },
  decide: ({ name }) => deny(`${name} is protected: remove its label protect=true first`),
});
